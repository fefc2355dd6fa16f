import pytest

from agent_worker.errors import TreadleError
from agent_worker.scripted.replies import say, shell
from webapp.pulls.actions import publish
from webapp.threads import actions
from webapp.threads.models import find_thread


def test_only_the_pick_goes_on(owner, start, provider, model, work):
    first = start(rivals=[provider.models.get(name="other-model")])
    one, two = first.race.attempts.order_by("attempt")
    model.will([shell("echo 1 > a")], [say("One")], [shell("echo 2 > a")], [say("Two")])
    work(one), work(two)
    assert find_thread(owner, one.race_id).task_outcome == "unpicked"
    with pytest.raises(TreadleError, match="none is picked"):
        publish(owner, one)
    actions.pick(owner, two)
    assert find_thread(owner, one.race_id) == two
    actions.send_message(owner, two, "More")
