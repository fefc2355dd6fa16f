import pytest

from agent_worker.history import items
from agent_worker.history.window import Window
from agent_worker.lib.stop import Stop
from agent_worker.limits import LimitReached
from agent_worker.model.client import ModelClient
from agent_worker.scripted.replies import Refusal, say, shell
from tests.support import eventually
from tests.support.model import Held
from tests.support.threads import error, in_background
from webapp.providers.models import Provider
from webapp.threads import actions
from webapp.workers.turn.guard import TurnGuard
from webapp.workers.turn.lease import Lease
from webapp.workers.turn.rate_limit import seconds_to_wait


@pytest.mark.parametrize(("limit", "steps"), [({"max_steps": "2"}, 2), ({"max_tokens": "1k"}, 1)])
def test_a_limit_ends_the_turn_politely_and_it_can_go_on(
    client, owner, model, start, work, limit, steps
):
    client.force_login(owner)
    none = {"name": "Us", "max_steps": 0, "max_minutes": 0, "max_tokens": 0}
    client.post("/accounts/team/", none | limit)
    model.will(*[[shell("echo x >> count")] for _ in range(steps)], [say("Done.")])
    thread = work(start())
    assert (thread.status, thread.checkpoint.added) == ("cancelled", steps)
    assert "reached the team's limit" in error(thread)
    actions.retry_turn(owner, thread)
    assert work(thread).status == "completed"


def test_time_worked_in_earlier_claims_counts(team, model, start, work):
    thread = start()
    thread.turns.update(worked_seconds=team.max_minutes * 60)
    assert "480 minutes" in error(work(thread))


@pytest.mark.parametrize("by", ["a stream", "a rate limit"])
def test_the_time_limit_ends_a_request_that_is_held(team, provider, model, start, monkeypatch, by):
    monkeypatch.setattr("agent_worker.model.transport.WATCH_SECONDS", 0.02)
    lease = Lease.claim(start().pk)
    client = ModelClient(provider.endpoint(), Stop(), TurnGuard(lease))
    held = Held([say("never")], before="never")

    def run_out_of_time(request):
        lease.began -= team.max_minutes * 60
        return held if by == "a stream" else Refusal(429, "Wait", headers={"retry-after": "200"})

    model.will(run_out_of_time)
    config = client.protocol.question_config("test-model", "")
    with pytest.raises(LimitReached, match="480 minutes"):
        client.respond(Window(0, config, [items.message("user", "Why?")]), lambda live: None)
    held.release.set()
    assert seconds_to_wait(provider) == 0


def test_one_turns_rate_limit_holds_back_another_workers_turn(
    owner, provider, model, start, monkeypatch
):
    shown = {}
    monkeypatch.setattr(
        "webapp.threads.live.announce.show_live",
        lambda thread, _, live: shown.update({thread.pk: str(live)}),
    )
    model.will(Refusal(429, "Slow down.", headers={"retry-after": "60"}), [say("Done.")])
    first, second = start(), start()
    workers = [in_background(first)]
    eventually(lambda: seconds_to_wait(provider) > 0)
    workers.append(in_background(second))
    eventually(lambda: "limiting the rate" in shown.get(second.pk, ""))
    assert len(model.requests) == 1

    actions.stop_turn(owner, first)
    workers[0].join()
    Provider.objects.update(busy_until=None)
    workers[1].join()
    assert [each.turns.get().outcome for each in (first, second)] == ["cancelled", "completed"]


def test_the_work_of_an_agent_that_has_filled_its_sandbox_is_saved(
    model, start, work, settings, monkeypatch
):
    monkeypatch.setattr(settings.CONFIG, "sandbox_memory_mb", 64)
    monkeypatch.setattr(settings.CONFIG, "sandbox_disk_mb", 16)
    fill_memory = "cat /dev/zero > /tmp/full; cat /dev/zero > /dev/shm/full"
    fill_disk = "while head -c 10M /dev/zero >> big.log; do sleep 0.3; done"
    script = f"echo kept > work; head -c 3M /dev/urandom > asset; {fill_memory}; {fill_disk}"
    model.will([shell(script)], [say("Done.")])
    thread = work(start())
    assert "disk limit of 16 MB" in model.outputs()[0]
    assert (thread.status, thread.checkpoint.files) == ("completed", 2)
