"""Tells the model what happened in its sandbox without it, such as a person's edits."""

from contextlib import suppress

from django.db import Error

from agent_worker.tools import ToolContext
from agent_worker.tools.base import NEW_SANDBOX
from webapp.lib.db.connections import release_connection
from webapp.lib.db.prepared import rows_where
from webapp.threads.models import ModelNotice
from webapp.workers.kept.kept import AgentState
from webapp.workers.turn.context import TurnContext
from webapp.workers.turn.lease import LeaseLost
from webapp.workers.workspace.workspace import Workspace


class SandboxNews:
    """A stored notice is deleted only once the history has it, so a failed turn loses none."""

    def __init__(self, context: TurnContext, workspace: Workspace, tools: ToolContext) -> None:
        self._context, self._kept, self._tools = context, workspace.kept, tools
        self._run_id = workspace.sandbox.run_id
        """The run of the sandbox that the model knows of."""
        self._saves_seen = -1
        self._passed_on: list[int] = []

    def pass_on(self) -> None:
        """Adds what is new to the notices of the step that is about to be taken."""
        self._forget_told()
        if self._kept:
            known, self._run_id = self._run_id, self._kept.sandbox.run_id
            if known and known is not self._run_id:
                self._tools.notices.append(NEW_SANDBOX)
        saves = self._kept.saves + self._kept.commands if self._kept else 0
        if saves != self._saves_seen:
            self._saves_seen, thread = saves, self._context.thread
            stored = rows_where(ModelNotice, thread=thread)
            rows = [row for row in stored if row.pk not in self._passed_on]
            release_connection()
            self._tools.notices += [thread.key.text(row.sealed_text) for row in rows]
            self._passed_on += [row.pk for row in rows]

    def close(self) -> None:
        """Leaves the agent's sessions with the sandbox, unless it has yet to hear of a restart."""
        if self._kept:
            is_told = NEW_SANDBOX not in self._tools.notices
            run_id = (self._run_id or self._kept.sandbox.run_id) if is_told else None
            self._kept.agent_state = AgentState(run_id, self._tools.sessions)
        with suppress(LeaseLost, Error):
            self._forget_told()

    def _forget_told(self) -> None:
        if self._passed_on and not self._tools.notices:
            with self._context.lease.writing() as locked:
                locked.model_notices.filter(pk__in=self._passed_on).delete()
            self._passed_on = []
