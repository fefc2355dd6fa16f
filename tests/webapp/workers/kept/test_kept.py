"""A sandbox between its turns: what stays, what it may do, and what ends it."""

import re

import pytest

from agent_worker.sandbox.protocol import SandboxLost
from agent_worker.scripted.replies import call, say
from agent_worker.tools.base import NEW_SANDBOX
from tests.support.kept import edit, run_in
from tests.support.model import extends
from webapp.threads import actions
from webapp.threads.sandboxes import owner_of, state_of
from webapp.workers.kept.registry import registry
from webapp.workers.process import WORKER_ID

pytestmark = pytest.mark.usefixtures("look")


def told(model):
    return " ".join(model.texts("developer"))


def test_a_session_outlives_its_turn_and_the_model_hears_only_of_a_real_restart(
    owner, model, start, work, follow_up, look
):
    model.will([call("exec_command", cmd="touch new; cat", yield_time_ms=50)], [say("It runs.")])
    thread = work(start())
    session = int(re.search(r"session ID (\d+)", model.outputs()[0])[1])
    assert (owner_of(thread), thread.checkpoint.files) == (WORKER_ID, 1)

    typing = [call("write_stdin", session_id=session, chars="still here\n")]
    model.will(typing, [say("Yes.")])
    thread = follow_up(thread)
    assert "still here" in model.outputs()[-1]
    assert NEW_SANDBOX not in told(model)

    kept = registry.get(thread.pk)
    actions.end_sandbox(owner, thread)
    look()
    assert state_of(thread) == ("none", "The sandbox was ended on request.")
    with pytest.raises(SandboxLost):
        run_in(kept, "true")

    actions.open_sandbox(owner, thread)
    before = (thread.last_event, thread.turns.count(), thread.outcome)
    thread = work(thread)
    assert state_of(thread).state == "open"
    assert (thread.last_event, thread.turns.count(), thread.outcome) == before
    edit(registry.get(thread.pk), owner, "echo mine > new", "new")
    model.will(typing, [say("Gone.")])
    thread = follow_up(thread)
    assert "There is no session" in model.outputs()[-1]
    assert NEW_SANDBOX in told(model)
    assert 'by hand: ["new"]' in told(model)
    assert b"+mine" in thread.patch()
    assert extends(model.requests[-1], model.requests[0])
