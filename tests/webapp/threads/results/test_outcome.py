from importlib import import_module

import pytest
from django.apps import apps

from agent_worker.rules import Rules
from agent_worker.scripted.replies import Refusal, say, shell
from tests.support.api import Api
from tests.support.model import escalated
from tests.support.threads import events, finished, meanwhile
from webapp.environments.models import Environment
from webapp.pages.task_list import listing
from webapp.pulls.actions import publish, run_checks, update_from_base
from webapp.pulls.models import publication_of
from webapp.threads import actions
from webapp.threads.actions.forking import fork_thread
from webapp.threads.models import Thread

PROTECTED = "echo '* @ann' > CODEOWNERS"


@pytest.fixture
def configure(repository):
    def save(**fields):
        Environment.objects.update_or_create(repository=repository, defaults=fields)

    return save


@pytest.fixture
def task(model, start):
    def run(script, **options):
        model.will([shell(script)], [say("Everything passes.")])
        return finished(start(**options))

    return run


@pytest.fixture
def red(configure, task):
    configure(checks="test ! -e bad", check_rounds=0)
    return task("touch bad")


@pytest.fixture
def page(client, owner):
    client.force_login(owner)
    return lambda thread, pane="": client.get(f"/tasks/{thread.pk}/{pane}").text


def found_under(user, thread, status):
    return thread in listing(user, thread.team_id, {"status": status}).tasks


def needs(user, thread):
    return thread in listing(user, thread.team_id, {}).urgent


def test_failing_checks_show_on_every_surface(client, owner, red, page):
    for html in (page(red), client.get("/").text, client.get("/review/").text):
        assert 'class="status checks_failed">Checks failed<' in html
    assert "Treadle saw: 1 command run, 1 file changed in all, checks failed." in page(red)
    assert needs(owner, red)
    assert found_under(owner, red, "checks_failed")
    assert not found_under(owner, red, "completed")
    assert str(red.pk) not in client.get("/review/?status=completed").text
    api = Api(owner)
    shown = api.get(f"tasks/{red.pk}")
    assert (shown["status"], shown["outcome"]) == ("completed", "checks_failed")
    assert shown["checks"]["outcome"] == "failed"
    assert [each["exit_code"] for each in shown["checks"]["results"]] == [1]
    assert api.get("tasks?outcome=completed")["items"] == []
    (listed,) = api.get("tasks?status=completed&outcome=checks_failed")["items"]
    assert listed["checks"] == {"outcome": "failed", "results": [], "proof": None}


def test_a_fork_of_a_red_turn_is_red_after_its_source_is_fixed(owner, red, model, follow_up):
    model.will([shell("mv bad good")], [say("Now it does.")])
    fixed = follow_up(red)
    assert (fixed.outcome, fixed.checks) == ("completed", "passed")
    assert fork_thread(owner, fixed, red.turn.last_event).outcome == "checks_failed"


def test_checks_run_again_on_request_without_the_agent(client, owner, configure, task, page):
    configure(checks='test -n "$LICENCE"', check_rounds=0)
    thread = task("touch new")
    configure(check_rounds=2)
    assert "Run the checks again" in page(thread, "publication/")
    client.post(f"/tasks/{thread.pk}/check/")
    assert finished(thread).outcome == "checks_failed"
    assert sum(e.title == 'test -n "$LICENCE"' for e in events(thread, "call_finished")) == 2
    configure(agent_secrets={"LICENCE": "a-long-licence-key"})
    api = Api(owner)
    assert api.post(f"tasks/{thread.pk}/check")["outcome"] == "queued"
    shown = api.get(f"tasks/{finished(thread).pk}")
    assert (shown["outcome"], shown["answer"]) == ("completed", "Everything passes.")
    assert not publication_of(thread).head


def test_checks_that_were_removed_no_longer_fail(owner, red, configure):
    configure(checks="")
    run_checks(owner, red)
    thread = finished(red)
    assert (thread.outcome, thread.checks) == ("completed", "none")
    assert "names no checks" in Api(owner).refused("POST", f"tasks/{red.pk}/check")


@pytest.mark.parametrize(
    ("mode", "label"),
    [("workspace-write", "No changes"), ("read-only", "Done"), ("plan", "Plan ready")],
)
def test_an_answer_without_a_call_says_that_nothing_was_done(mode, label, model, start, page):
    model.will([say("I've changed the port, and I've run the tests.")])
    thread = finished(start(rules=Rules(mode=mode)))
    assert (thread.status, thread.outcome.label) == ("completed", label)
    assert "Treadle saw: no commands run, no files changed, no checks run." in page(thread)


def test_leaving_plan_first_awaits_nobody(owner, model, start):
    model.will([say("1. Do it.")])
    thread = finished(start(rules=Rules(mode="plan")))
    actions.change_rules(owner, thread, mode="workspace-write")
    assert finished(thread).outcome == "unchanged"


def test_what_was_seen_spans_a_retry_and_leaves_out_what_was_denied(owner, model, start, follow_up):
    model.will([shell("touch a")], Refusal(403, "No."), [escalated("true", "a.test")], [say("1")])
    thread = finished(start(rules=Rules(policy="on-request")))
    actions.retry_turn(owner, thread)
    actions.decide(owner, thread, events(finished(thread), "approval")[-1].key, "denied")
    model.will([say("2")], [shell("ls"), shell("rm a")], [say("3")])
    follow_up(follow_up(finished(thread)))
    assert [str(each.seen) for each in events(thread, "turn_ended") if each.seen] == [
        "Treadle saw: 1 command run, 1 file changed in all, no checks run.",
        "Treadle saw: no commands run, no further change, no checks run.",
        "Treadle saw: 2 commands run, all changes undone, no checks run.",
    ]


@pytest.mark.parametrize("ending", ["failed", "cancelled"])
def test_only_the_agent_finishes_an_unfinished_request(ending, owner, model, start, page):
    thread = start()
    stop = meanwhile(lambda: actions.stop_turn(owner, thread), [shell("sleep 60")])
    model.will([shell("touch half")], Refusal(403, "No.") if ending == "failed" else stop)
    assert finished(thread).status == ending

    model.will([say("Notes.")])
    actions.compact_thread(owner, thread)
    thread = finished(thread)
    assert (thread.turn.outcome, thread.status, thread.outcome) == ("completed", ending, ending)

    publish(owner, thread)
    thread = finished(thread)
    assert (thread.status, thread.outcome) == ("completed", ending)
    assert f'data-outcome="{ending}"' in page(thread)
    assert found_under(owner, thread, ending)

    model.will([say("All of it.")])
    actions.retry_turn(owner, thread)
    thread = finished(thread)
    assert (thread.outcome, thread.key.text(thread.turn.sealed_answer)) == (
        "completed",
        "All of it.",
    )


def test_a_message_that_a_stop_overtook_is_unanswered(owner, model, task):
    thread = task("touch a")
    publish(owner, thread)
    actions.send_message(owner, thread, "Also this")
    actions.stop_turn(owner, thread)
    actions.retry_turn(owner, thread)
    assert finished(thread).outcome == "cancelled"
    model.will([say("That too.")])
    actions.retry_turn(owner, thread)
    assert (finished(thread).outcome, model.texts("user")[-1]) == ("completed", "Also this")


def test_updating_from_the_base_does_not_push_a_failed_turns_work(owner, model, task, follow_up):
    publish(owner, thread := task("touch a"))
    head = publication_of(finished(thread)).head
    model.will([shell("touch half")], Refusal(403, "No."))
    update_from_base(owner, follow_up(thread))
    assert (finished(thread).outcome, publication_of(thread).head) == ("failed", head)


def test_a_hold_needs_a_person_until_it_is_approved(owner, task, page):
    publish(owner, thread := task(PROTECTED))
    thread = finished(thread)
    assert (thread.status, thread.outcome) == ("completed", "held")
    assert needs(owner, thread)
    assert found_under(owner, thread, "waiting")
    assert "Publishing waits for a person" in page(thread)
    publish(owner, thread, publication_of(thread).held)
    assert finished(thread).outcome == "completed"
    assert not needs(owner, thread)


def test_a_hold_ends_with_the_change_that_it_was_about(owner, model, task, follow_up):
    publish(owner, thread := task(PROTECTED))
    model.will([say("It names the owners.")], [shell("mv CODEOWNERS notes")], [say("Moved.")])
    assert follow_up(finished(thread)).outcome == "held"
    assert (follow_up(thread).outcome, publication_of(thread).head) == ("completed", "")


def test_a_diff_that_is_refused_for_a_secret_does_not_read_as_no_change(
    client, owner, configure, task, page
):
    configure(agent_secrets={"LICENCE": "a-long-licence-key"})
    thread = task('echo "$LICENCE" > leak')
    review = f"/review/tasks/{thread.pk}/changes/"
    for html in (page(thread, "changes/"), page(thread, "publication/"), client.get(review).text):
        assert "The latest work is not" in html
        assert not any(words in html for words in ("as they were", "No changes", "nothing so far"))
    assert Api(owner).get(f"tasks/{thread.pk}")["unrecorded_work"]


def test_the_migration_gives_earlier_tasks_the_same_outcomes(
    owner, model, start, red, task, monkeypatch
):
    monkeypatch.setattr(Thread, "is_trial", False, raising=False)  # A column of that time.
    publish(owner, held := task(PROTECTED))
    finished(held), task("ls"), task("touch good")
    model.will([shell("touch half")], Refusal(403, "No."))
    publish(owner, failed := finished(start()))
    finished(failed)
    rows = Thread.objects.order_by("created_at").values_list("caveat", "verdict")
    expected = list(rows.all())
    assert [row[0] for row in expected] == ["checks_failed", "held", "unchanged", "", "failed"]
    Thread.objects.update(caveat="", verdict="none", checked_tree="")
    migration = import_module("webapp.threads.migrations.0004_outcomes_of_earlier_tasks")
    migration.derive_all(apps, None)
    assert list(rows.all()) == expected
