"""Adds before and after screenshots to a commit's proof, each side from a fresh sandbox."""

import json
from contextlib import AbstractContextManager
from functools import partial

from django.utils.crypto import salted_hmac

from agent_worker.browser.dev_server import take_screenshots
from agent_worker.browser.session import NO_BROWSER, find_browser
from agent_worker.environment.pages import read_pages
from agent_worker.errors import TreadleError
from agent_worker.proof.screenshots import Side, compare
from agent_worker.sandbox.protocol import Sandbox
from agent_worker.tools import ToolContext
from agent_worker.workspace.commits import Commits
from webapp.environments.effective import Effective
from webapp.lib import disk
from webapp.pulls.models import Commit
from webapp.repos.source import Source
from webapp.threads import attachments
from webapp.workers.publishing.checks import conditions_of
from webapp.workers.publishing.runner import CheckRunner
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace import checkpoints

OUTPUT_BYTES = 4000


class ScreenshotRuns:
    def __init__(self, context: TurnContext, environment: Effective, source: Source) -> None:
        self._context, self._thread, self._environment = context, context.thread, environment
        self._runner = CheckRunner(context, environment, source)

    def run(self, git: Commits, commit: Commit) -> None:
        """Takes the screenshots, unless the commit has them for this environment and base."""
        if not self._environment.definition.dev_server:
            if commit.sealed_screenshots:
                self._record(commit, "", "")
            return
        key = self._key(commit)
        if commit.screenshots_key == key and not self._context.turn.doubts_results:
            return
        saved = checkpoints.load(self._thread, self._context.stop)
        after = self._side("the change", self._runner.sandbox_at(git, commit.sha, saved))
        if after.problem == NO_BROWSER:
            before = Side()
        else:
            before = self._earlier_base(key) or self.of_base()
        found = compare(commit.sha, commit.base, before, after)
        self._record(commit, key, found.model_dump_json())
        self._context.add_notice(f"Pages on {commit.sha[:10]}: {found.headline}")

    def of_base(self) -> Side:
        return self._side("the base", self._runner.sandbox(None))

    def _key(self, commit: Commit) -> str:
        wanted, hosts = self._environment.definition, self._context.journal.rules().hosts
        conditions = conditions_of(self._environment, hosts, self._thread.repository.toolchains)
        parts = json.dumps([conditions, commit.base, wanted.dev_server, wanted.pages])
        return salted_hmac("screenshots", parts, algorithm="sha256").hexdigest()

    def _earlier_base(self, key: str) -> Side | None:
        """Returns the base's pictures from an earlier commit of the task, if it got them all."""
        commit = self._thread.commits.filter(screenshots_key=key).order_by("pk").last()
        earlier = commit.screenshots if commit and not self._context.turn.doubts_results else None
        shots = {page.url: page.before for page in earlier.pages} if earlier else {}
        is_whole = shots and all(shot.image and not shot.is_loading for shot in shots.values())
        return Side(shots=shots) if is_whole else None

    def _side(self, name: str, fresh: AbstractContextManager[Sandbox]) -> Side:
        context, wanted = self._context, self._environment.definition
        keep = partial(attachments.store, self._thread)
        try:
            with fresh as sandbox:
                if not find_browser(sandbox):
                    return Side(problem=NO_BROWSER)
                context.show_progress(f"Taking screenshots of {name}")
                tools = ToolContext(sandbox, context.masker, context.stop, OUTPUT_BYTES)
                return take_screenshots(tools, wanted.dev_server, read_pages(wanted.pages), keep)
        except TreadleError as error:
            if disk.as_full_disk(error):
                raise
            return Side(problem=context.masker.mask(str(error)))

    def _record(self, commit: Commit, key: str, screenshots: str) -> None:
        commit.screenshots_key = key
        commit.sealed_screenshots = self._thread.key.seal(screenshots) if screenshots else b""
        with self._context.lease.writing() as thread:
            commit.save(update_fields=["screenshots_key", "sealed_screenshots"])
            thread.publications.filter(described=commit.sha).update(described="")
