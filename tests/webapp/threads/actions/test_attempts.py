import threading
from datetime import timedelta
from decimal import Decimal

import pytest
from django.core.exceptions import PermissionDenied
from django.core.files.storage import default_storage
from django.db import connection, transaction
from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.events import Approval
from agent_worker.scripted.replies import say, shell
from tests.support.attempts import attempts_of, end, standing
from tests.support.git import git
from tests.support.model import PNG
from tests.support.threads import events
from webapp.accounts.models import Retention, Team
from webapp.oversight.review import exports, listing
from webapp.oversight.usage.totals import usage
from webapp.pages import task_list
from webapp.providers.models import Provider
from webapp.pulls import actions as pulls
from webapp.threads import actions, record, signals
from webapp.threads.actions import retention
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.forking import fork_thread
from webapp.threads.actions.zdr import turn_on_zdr
from webapp.threads.models import Race, Status, Thread, find_thread
from webapp.threads.queue import startable
from webapp.workers.turn.lease import Lease


@pytest.fixture
def other(provider):
    return provider.models.get(name="other-model")


@pytest.fixture
def three(start, other):
    return attempts_of(start(rivals=[other, other]))


def ways_on(user, thread):
    """The refusals of every way to publish or to follow up."""
    ways = (pulls.publish, pulls.update_from_base, pulls.fix_ci, actions.compact_thread)
    said = set()
    for way in (*ways, actions.carry_out_plan, lambda *who: actions.send_message(*who, "More")):
        with pytest.raises(TreadleError) as refusal:
            way(user, thread)
        said.add(str(refusal.value))
    return said


def test_attempts_share_their_start_and_only_the_pick_goes_on(
    owner, viewer, start, other, model, work, origin
):
    one, two = attempts_of(start(rivals=[other], images=[PNG]))
    model.will([shell("echo 1 > a")], [say("One")], [shell("echo 2 > a")], [say("Two")])
    one = work(one)
    assert standing(one) == ("queued", "queued")
    git(origin, "commit", "--allow-empty", "-m", "Meanwhile")
    two = work(two)
    assert two.base_commit == one.base_commit != git(origin, "rev-parse", "HEAD").strip()
    assert [each["model"] for each in model.requests[::2]] == ["test-model", "other-model"]
    assert all("input_image" in str(each["input"]) for each in model.requests)
    assert standing(one) == ("completed", "unpicked")
    for each in (one, two):
        (said,) = ways_on(owner, each)
        assert "none is picked yet" in said

    with pytest.raises(PermissionDenied):
        actions.pick(viewer, two)
    actions.pick(owner, two)
    actions.pick(owner, two)
    assert b"+2" in find_thread(owner, one.race_id).patch()
    assert len([each for each in events(two, "notice") if "picked this" in each.text]) == 1
    (said,) = ways_on(owner, one)
    assert "Attempt 2 was picked" in said
    actions.send_message(owner, two, "More")
    fork = fork_thread(owner, one, one.turn.last_event)
    actions.send_message(owner, fork, "More")
    assert {each.pk for each in task_list.listing(owner, one.team_id, {}).tasks} == {
        two.pk,
        fork.pk,
    }


def at_once(action, attempts):
    """Runs the action on each attempt in a thread of its own, and returns the errors."""
    together, errors = threading.Barrier(len(attempts)), []

    def run(attempt):
        together.wait()
        try:
            action(attempt)
        except Exception as error:
            errors.append(str(error))
        connection.close()

    threads = [threading.Thread(target=run, args=[each]) for each in attempts]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    return errors


def test_attempts_that_end_at_once_are_seen_to_have_ended_exactly_once(three):
    ended = []

    def note(thread, **_):
        ended.append(thread)

    def end_under_its_own_lock(attempt):
        with Lease.claim(str(attempt.pk)).writing() as locked:
            record.end_turn(locked, Status.FAILED)

    signals.attempts_ended.connect(note)
    assert at_once(end_under_its_own_lock, three) == []
    assert (len(ended), standing(three[0])) == (1, ("failed", "failed"))


def test_of_two_picks_at_once_one_counts_and_the_other_attempts_stop(owner, three):
    refused = at_once(lambda attempt: actions.pick(owner, attempt), three[1:])
    (picked,) = [each for each in attempts_of(three[0]) if each.can_continue]
    (refusal,) = refused
    assert refusal.startswith(f"Attempt {picked.attempt} was picked")
    assert sorted(each.status for each in attempts_of(picked)) == ["cancelled"] * 2 + ["queued"]
    with pytest.raises(TreadleError, match="was picked"):
        actions.retry_turn(owner, three[0])


def test_the_task_stands_as_its_attempts_do(owner, three):
    ended = []

    def note(thread, **_):
        ended.append(thread.attempt)

    def shown(**query):
        state = standing(three[0])
        found = task_list.listing(owner, three[0].team_id, query)
        return *state, len(found.urgent), len(found.tasks)

    signals.attempts_ended.connect(note)
    assert shown() == ("queued", "queued", 0, 1)
    end(three[0], Status.FAILED, error="Broke")
    assert shown() == ("queued", "queued", 0, 1)
    assert (shown(status="failed")[3], shown(status="active")[3]) == (0, 1)
    with transaction.atomic():
        record.ask(record.lock(three[2]), Approval(key="1", tool="shell", title="ls"))
    assert shown() == ("queued", "waiting", 1, 0)
    assert shown(status="waiting")[3] == 1

    actions.stop_task(owner, three[1])
    assert (shown(), ended) == (("failed", "failed", 1, 0), [])
    actions.retry_task(owner, three[0])
    assert [each.status for each in attempts_of(three[0])] == ["queued"] * 3
    actions.stop_turn(owner, three[0])
    end(three[2], Status.FAILED)
    assert ended == []
    end(three[1])
    assert (shown(), ended) == (("completed", "unpicked", 1, 0), [2])
    assert (shown(status="unpicked")[3], shown(status="cancelled")[3]) == (1, 0)
    html = task_list.render_list(owner, three[0].team_id, {})
    assert all(each in html for each in ("Needs a pick", "3 attempts", str(three[0].race_id)))

    actions.pick(owner, three[2])
    assert shown(status="failed")[3] == 1
    assert shown(status="unpicked")[3] == 0


def test_one_unfit_attempt_refuses_the_whole_start(start, team, other, provider):
    unapproved = Provider.objects.create(team=team, base_url=provider.base_url + "/other")
    Provider.objects.filter(pk=provider.pk).update(zdr_approved=True)
    small = unapproved.models.create(name="small", context_window=8000)
    retired = provider.models.create(name="old", retired=True)
    provider.refresh_from_db()
    for words, options in (
        ("at most 4 attempts", {"rivals": [other] * 4}),
        ("old is no longer offered", {"rivals": [other, retired]}),
        ("not approved", {"rivals": [small], "zdr": True}),
        ("small has room", {"rivals": [small], "prompt": "word " * 9000, "images": [PNG]}),
    ):
        with pytest.raises(TreadleError, match=words):
            start(**options)
    Team.objects.update(monthly_budget=Decimal())
    with pytest.raises(TreadleError, match="budget"):
        start(rivals=[other])
    assert (Thread.objects.count(), Race.objects.count()) == (0, 0)
    assert not default_storage.exists("threads")


def test_limits_and_review_count_every_attempt_and_usage_one_task(team, three):
    Team.objects.update(max_running=2)
    assert len(startable()[team.pk]) == 2
    today = timezone.now().date()
    names = {"person": {}, "repository": {}, "model": {}}
    assert usage(team, {"since": today, "until": today}, names).total.tasks == 1
    header, *rows = exports.thread_rows(listing.every_thread(listing.filtered(team, {})))
    at = header.index("task")
    assert sorted(row[at : at + 2] for row in rows) == [
        [str(three[0].race_id), n] for n in (1, 2, 3)
    ]


def test_the_tasks_id_leads_an_admin_to_its_first_or_picked_attempt(admin, viewer, three, client):
    address = f"/review/tasks/{three[0].race_id}/"
    client.force_login(viewer)
    assert client.get(address).status_code == 403
    client.force_login(admin)
    assert client.get(address).url == f"/review/tasks/{three[0].pk}/"
    end(three[1])
    actions.pick(admin, three[1])
    assert client.get(address).url == f"/review/tasks/{three[1].pk}/"


def test_archiving_zdr_and_erasing_cover_every_attempt(owner, three):
    def each_has(name):
        return [bool(getattr(each, name)) for each in attempts_of(three[0])]

    end(three[0]), end(three[1], Status.FAILED)
    with pytest.raises(TreadleError, match="under way"):
        retention.archive_thread(owner, three[0])
    end(three[2])
    standing(three[0])
    retention.archive_thread(owner, three[2])
    assert each_has("archived_at") == [True] * 3
    actions.retry_turn(owner, three[1])
    assert each_has("archived_at") == [False] * 3
    turn_on_zdr(owner, three[2])
    assert each_has("zdr") == [True] * 3
    erase_thread(owner, three[2])
    assert (each_has("erased_at"), each_has("wrapped_key")) == ([True] * 3, [False] * 3)
    assert not Race.objects.get().under_way


def test_attempts_are_erased_for_idleness_only_together(owner, three):
    def erased_after(*idle):
        long_ago = timezone.now() - timedelta(40)
        rows = Thread.objects.filter(pk__in=[each.pk for each in idle])
        rows.update(active_at=long_ago, warned_at=timezone.now() - timedelta(2))
        retention.erase_idle()
        return Thread.objects.exclude(erased_at=None).count()

    Team.objects.update(retention=Retention.DAYS, retention_days=30)
    end(three[0]), end(three[1])
    assert erased_after(*three) == 0  # The third is still queued.
    actions.stop_turn(owner, three[2])
    actions.retry_turn(owner, three[2])
    end(three[2])
    assert erased_after(*three[:2]) == 0
    actions.pick(owner, three[1])
    assert erased_after(three[0], three[2]) == 0
    assert erased_after(*three) == 3


def test_an_unlisted_thread_is_no_task(owner, start):
    thread = start(listed=False)
    actions.stop_turn(owner, thread)
    assert not task_list.listing(owner, thread.team_id, {}).tasks
    (said,) = ways_on(owner, thread)
    assert "only measures" in said
