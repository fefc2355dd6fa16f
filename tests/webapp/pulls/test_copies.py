"""A worker freezes just before it writes to the forge, another does its work, and it wakes."""

from datetime import timedelta
from types import SimpleNamespace
from uuid import uuid4

import pytest
from django.utils import timezone

from agent_worker.scripted.replies import say
from tests.support.forge import change
from tests.support.threads import finished
from tests.webapp.pulls.test_review_posts import Hub, finding
from webapp.forges.gitea import Gitea
from webapp.forges.github import GitHub
from webapp.forges.http import Api
from webapp.forges.protocol import MARK, Comment, LineComment, Review
from webapp.pulls import periodic
from webapp.pulls.models import Reply, ReviewPost, StatusComment
from webapp.pulls.review_wording import copies_in
from webapp.threads.models import Thread
from webapp.workers.upkeep.sweeper import release_abandoned


@pytest.fixture
def freeze(monkeypatch):
    """Has `meanwhile` happen just before the next call of a method. The result lists that call."""

    def before(kind, name, meanwhile):
        real, frozen = getattr(kind, name), []

        def late(*arguments, **options):
            monkeypatch.setattr(kind, name, real)
            meanwhile()
            frozen.append(name)
            return real(*arguments, **options)

        monkeypatch.setattr(kind, name, late)
        return frozen

    return before


def take_over():
    past = timezone.now() - timedelta(seconds=1)
    for table in (StatusComment, Reply, ReviewPost):
        table.objects.filter(busy_until__gt=timezone.now()).update(busy_until=past, due_at=past)
    periodic.write_comments()


@pytest.mark.gitea
def test_a_late_status_comment_edit_reply_and_upload_leave_no_trace(shop, model, settle, freeze):
    shop.label(shop.issue())
    model.will(*change("echo 'print(1)' > greet.py"))
    frozen = freeze(Gitea, "post_comment", take_over)
    settle(turns=False)
    assert frozen
    assert len(shop.bot_comments(1)) == 1
    thread = settle()

    def answer():
        finished(thread)
        take_over()

    shop.review(2, "Use two.")
    model.will(*change("echo 'print(2)' > greet.py", "Two."))
    frozen = freeze(Gitea, "edit_comment", answer), freeze(Gitea, "reply", take_over)
    settle()
    settle()
    assert all(frozen)
    (status,), (reply,) = shop.bot_comments(1), shop.bot_replies(2)
    assert "Working on it" not in status
    assert "Two." in reply

    def upload():
        forge = shop.repository.forge()
        urls.append(forge.upload(shop.name, 2, "notes.txt", b"Notes", is_retry=False))

    urls = []
    freeze(Api, "upload", upload)
    upload()
    (asset,) = shop.call("GET", "issues/2/assets")
    assert urls == [asset["browser_download_url"]] * 2


def test_a_late_review_is_emptied(github, owner, team, provider, model, settle, freeze):
    hub = Hub(github, owner, team)
    hub.open()
    hub.say("@treadle review")
    model.will([finding(10, 11)], [say("One finding.")])
    freeze(GitHub, "post_review", take_over)
    settle()
    settle()
    first, late = hub.pull.reviews
    assert "### Review of" in first["body"]
    assert late["body"].endswith("Treadle took this back, as it repeated another review.")
    assert [each["pull_request_review_id"] for each in hub.pull.line_comments] == [first["id"]]
    assert ReviewPost.objects.values_list("late_posts", "problem").get() == (0, "")


def test_a_late_pull_request_is_closed(github, hub, model, settle, freeze):
    def publish_and_close():
        release_abandoned(Thread.objects.all())
        finished(Thread.objects.get())
        github.repos[hub.name].issues[2].fields["state"] = "closed"

    model.will(*change("echo 'print(1)' > greet.py"))
    freeze(GitHub, "open_pull", publish_and_close)
    assert settle().publications.get().number == 2
    assert github.repos[hub.name].issues[3].fields["state"] == "closed"


def test_a_review_is_a_copy_if_it_repeats_one_or_follows_a_later_round():
    thread = SimpleNamespace(pk=uuid4())

    def summary(number, resolved=""):
        mark = f"{MARK} review {thread.pk.hex} round {number} found  resolved {resolved} -->"
        return Comment(uuid4().hex, None, mark)

    def line():
        body = f"{MARK} finding {thread.pk.hex} 1 -->"
        return Review(uuid4().hex, None, "", "comment", [LineComment("", body, "a", 1, "", "")])

    kept = [line(), summary(2), summary(2, resolved="1"), summary(3)]
    late = [summary(3), summary(1), line()]
    assert copies_in(thread, kept + late) == late
