from typing import get_args

import pytest
from django.core.cache import cache
from django.db import transaction

from agent_worker.rules import Rules
from agent_worker.scripted.replies import say
from tests.support.api import Api
from tests.support.attempts import ask, attempts_of, end, standing
from tests.support.kept import edit
from webapp.accounts.models import Role, Team
from webapp.api.schemas import Outcome as ApiOutcome
from webapp.notifications import channels, outbox
from webapp.notifications.actions import choose_channels, settings_of
from webapp.notifications.models import Kind, LastNews, Notification
from webapp.notifications.news import news_of
from webapp.notifications.schemas import NotificationChange
from webapp.threads import actions, record
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.forking import fork_thread
from webapp.threads.actions.retention import archive_thread
from webapp.threads.actions.zdr import turn_on_zdr
from webapp.threads.models import ACTIVE, Job, Status, Thread
from webapp.workers.kept.registry import registry


@pytest.fixture
def wants_all(owner, smtp):
    choose_channels(owner, NotificationChange(failed="mail", ready="mail"))


@transaction.atomic
def queue(thread, job):
    record.queue_turn(record.lock(thread), thread.created_by, job)


def test_by_default_only_a_wait_is_mailed_once_and_a_title_stays_text(start, smtp, mailed):
    end(start())
    end(start(), Status.FAILED, error="No quota.")
    ask(thread := start())
    title = "Grüße\r\nBcc: x@example.test\u2028=?utf-8?q?Done?= <b>"
    Thread.objects.filter(pk=thread.pk).update(sealed_title=thread.key.seal(title))
    assert mailed() == ["Needs approval: Grüße Bcc: x@example.test = ?utf-8?q?Done?= <b>"]
    (mail,) = smtp.mails
    assert (mail["To"], mail["Bcc"]) == ("owner@example.test", None)
    assert mail.get_content_type() == "text/plain"
    assert f"http://127.0.0.1:8000/tasks/{thread.pk}/" in mail.get_content()
    assert "rm -r" not in mail.get_content()
    assert mailed() == []

    ask(start("Spend"), "pause-1")
    assert mailed() == ["Paused: Spend"]


def test_without_smtp_nothing_is_queued(start):
    ask(start())
    assert not Notification.objects.exists()


def test_a_wait_is_held_back_while_its_owner_watches(start, owner, member, client, mailed):
    ask(by_page := start("One"))
    ask(by_api := start("Two"))
    ask(by_other := start("Three"))
    client.force_login(owner)
    assert f'content="/tasks/{by_page.pk}/watching/"' in client.get(by_page.task_url).text
    assert client.post(f"/tasks/{by_page.pk}/watching/").status_code == 204
    for user, thread in ((owner, by_api), (member, by_other)):
        assert Api(user).send("POST", f"tasks/{thread.pk}/watching").status_code == 204
    assert mailed() == ["Needs approval: Three"]
    assert not any(mailed() for _ in outbox.RETRY_SECONDS)

    actions.decide(owner, by_api, "call-1", "once", "")
    cache.clear()
    assert mailed() == ["Needs approval: One"]
    assert not Notification.objects.exists()


@pytest.mark.usefixtures("wants_all")
def test_what_has_stopped_being_true_or_wanted_is_not_sent(start, owner, mailed):
    ask(answered := start())
    actions.decide(owner, answered, "call-1", "once", "")
    ask(stopped := start())
    actions.stop_turn(owner, stopped)
    end(retried := start(), Status.FAILED)
    actions.retry_turn(owner, retried)
    end(archived := start())
    archive_thread(owner, archived)
    ask(erased := start())
    erase_thread(owner, erased)
    assert not Notification.objects.filter(about=erased.pk).exists()
    assert mailed() == []

    ask(answered, "call-2")
    end(retried, Status.FAILED)
    end(start("Long"), Status.CANCELLED, error="It reached the limit of steps.")
    assert mailed() == ["Needs approval: Do it", "Failed: Do it", "Stopped: Long"]
    actions.retry_turn(owner, retried)
    end(retried, Status.FAILED)
    assert mailed() == ["Failed: Do it"]

    ask(start())
    choose_channels(owner, NotificationChange(needs_you="off"))
    assert mailed() == []


@pytest.mark.parametrize("loss", ["limited", "viewer", "left", "deactivated"])
def test_nothing_goes_to_someone_who_has_lost_access(start, member, repository, smtp, mailed, loss):
    end(thread := start())
    actions.send_message(member, thread, "More")
    ask(thread)
    assert Notification.objects.count() == 2
    if loss == "limited":
        repository.limited = True
        repository.save()
    elif loss == "viewer":
        member.memberships.update(role=Role.VIEWER)
    elif loss == "left":
        member.memberships.all().delete()
    else:
        member.change(is_active=False)
    mailed()
    assert [each["To"] for each in smtp.mails] == ["owner@example.test"]


def test_zdr_leaves_only_a_link_even_if_it_came_after_the_queueing(start, owner, smtp, mailed):
    ask(first := start("Zeppelin"))
    turn_on_zdr(owner, first)
    assert mailed() == ["Needs approval"]
    ask(second := start("Zeppelin"))
    Team.objects.update(zdr=True)  # It has not reached the thread yet.
    assert mailed() == ["Needs approval"]
    for mail, thread in zip(smtp.mails, (first, second), strict=True):
        assert str(thread.pk) in mail.get_content()
        assert not any(word in mail.as_string() for word in ("Zeppelin", "shop"))


@pytest.mark.usefixtures("wants_all")
def test_attempts_are_one_task(start, owner, provider, smtp, mailed):
    rival = provider.models.get(name="other-model")
    one, two, three = attempts_of(start(rivals=[rival, rival]))
    end(one, Status.FAILED)
    ask(two)
    ask(three)
    assert mailed() == ["Needs approval: Do it"]
    assert f"/tasks/{two.pk}/" in smtp.mails[0].get_content()
    for each in (two, three):
        actions.decide(owner, each, "call-1", "once", "")
        end(each)
    assert mailed() == []  # They are being compared.
    standing(one)
    assert mailed() == ["Needs a pick: Do it"]
    actions.pick(owner, two)
    assert mailed() == []
    actions.send_message(owner, two, "More")
    end(two)
    assert mailed() == ["No changes: Do it"]

    one, two = attempts_of(start("For an issue", rivals=[rival]))
    end(one)
    actions.pick(owner, one, by_treadle=True)
    assert mailed() == ["No changes: For an issue"]


@pytest.mark.usefixtures("wants_all")
def test_old_news_is_not_told_again(start, work, model, owner, mailed):
    model.will([say("Nothing to do.")])
    thread = work(start())
    queue(thread, Job.CHECK)
    assert mailed() == []
    end(thread)
    assert mailed() == ["No changes: Do it"]
    queue(thread, Job.CHECK)
    end(thread)
    fork = fork_thread(owner, thread, thread.turn.last_event)
    LastNews.objects.filter(pk=thread.pk).delete()  # As for a task from before an upgrade.
    queue(thread, Job.COMPACT)
    end(thread)
    assert mailed() == []

    actions.send_message(owner, fork, "More")
    with transaction.atomic():  # As after a lost lease, or a failed check.
        record.set_status(record.lock(fork), Status.QUEUED)
    assert mailed() == []
    end(fork)
    assert mailed() == ["No changes: Do it (fork)"]


@pytest.mark.usefixtures("wants_all", "look")
def test_a_change_of_mode_or_an_edit_finishes_nothing(start, work, model, owner, team, mailed):
    webhook = team.webhooks.create(name="Never sent", url="nowhere:", secret="whsec_c2VjcmV0")
    model.will([say("First this, then that.")], [say("Nothing to do.")])
    thread = work(start(rules=Rules(mode="plan")))
    assert mailed() == ["Plan ready: Do it"]
    for mode in ("workspace-write", "plan"):
        actions.change_rules(owner, thread, mode=mode)
        assert mailed() == []
    actions.carry_out_plan(owner, thread)
    kept = registry.get(work(thread).pk)

    edit(kept, owner, "touch mine", "mine")
    assert mailed() == ["Done: Do it"]  # The turn's own message, which was still queued.
    edit(kept, owner, "rm mine", "mine")
    assert mailed() == []
    posted = webhook.deliveries.order_by("created_at")
    assert [(each.data["outcome"], each.data["notification"]) for each in posted] == [
        ("planned", "needs_you"),
        ("unchanged", "ready"),
        ("completed", None),
        ("unchanged", None),
    ]


def test_a_failure_to_publish_an_edit_is_news(start):
    thread = start()
    thread.status, thread.caveat = Status.COMPLETED, "unpublished"
    publication = thread.publications.create(number=7)
    edited = news_of(thread).key
    publication.change(sealed_reason=thread.key.seal("The branch is protected."))
    assert news_of(thread).key != edited


def test_every_outcome_has_its_kind_and_measuring_runs_have_none(start):
    thread, found = start(), {}
    for outcome in set(get_args(ApiOutcome)) - set(ACTIVE):
        thread.status, thread.caveat = Status.COMPLETED, outcome
        found.setdefault(news_of(thread).kind, set()).add(outcome)
    assert found == {
        Kind.NEEDS_YOU: {"waiting", "paused", "held", "unpicked", "planned"},
        Kind.FAILED: {"failed", "checks_failed", "ci_failed", "unpublished", "findings"},
        Kind.READY: {"completed", "unchanged", "base_red", "untested", "left_out", "unreviewed"},
        None: {"cancelled"},
    }
    thread.caveat, thread.kind = "findings", "review"
    assert news_of(thread).kind == Kind.READY
    thread.pull_state = "merged"
    assert news_of(thread).kind is None
    for change in ({"listed": False}, {"kind": "trial"}):
        vars(thread).update({"listed": True, "kind": "task"} | change)
        assert news_of(thread) is None


def test_a_busy_mail_server_is_tried_again_and_a_refusal_is_shown(start, owner, smtp, mailed):
    smtp.answers = ["451 Later"]
    ask(start())
    assert mailed() == []
    queued = Notification.objects.get()
    assert queued.due_at
    assert "451" in settings_of(owner).problem
    assert mailed() == ["Needs approval: Do it"]
    assert str(queued.pk) in smtp.mails[0]["Message-ID"]
    assert settings_of(owner).problem == ""

    smtp.answers = ["550 No such person"]
    ask(start())
    assert mailed() == mailed() == []
    assert settings_of(owner).problem == "The mail server refused your address with code 550."


def test_mail_stands_in_for_a_channel_that_cannot_reach_the_person(
    start, owner, mailed, monkeypatch
):
    class Pager:
        name = label = "pager"
        reason, sent = "", ()

        def why_unavailable(self, user, team):
            return self.reason

        def send(self, user, team, message, message_id):
            if message.title == "Refused":
                raise outbox.Undeliverable("No such pager.")
            self.sent += (message.subject,)

    monkeypatch.setitem(channels.CHANNELS, "pager", pager := Pager())
    choose_channels(owner, NotificationChange(needs_you="pager"))
    ask(start("One"))
    assert (mailed(), pager.sent) == ([], ("Needs approval: One",))
    ask(start("Two"))
    pager.reason = "It is not linked."
    assert mailed() == ["Needs approval: Two"]
    pager.reason = ""
    ask(start("Refused"))
    assert mailed() == ["Needs approval: Refused"]
