"""What every adapter does for Treadle's own reviews."""

from types import SimpleNamespace

import pytest

from tests.support import eventually
from tests.support.servers import http_server
from tests.webapp.forges.test_contract import gitea_people, stage  # noqa: F401
from webapp.forges.protocol import (
    MARK,
    MadeReady,
    NewLineComment,
    NewReview,
    Review,
    ReviewRequested,
    Unavailable,
)

# ruff: noqa: F811


@pytest.fixture
def hooks():
    received = []

    def receive(handler):
        body = handler.read_body()
        received.append((dict(handler.headers), body))
        return b""

    with http_server(receive) as host:
        yield SimpleNamespace(url=f"http://{host}/hooks/", received=received)


def test_one_review_holds_comments_on_lines_and_ranges_and_never_approves(stage):
    forge, repo, pull = stage.forge, stage.repo, stage.open_pull()
    assert forge.hunks(repo, pull.number) == {"b.py": [range(1, 4)]}
    comments = [
        NewLineComment("b.py", 1, 1, f"{MARK} --> One"),
        NewLineComment("b.py", 2, 3, f"{MARK} --> Two", "```\n@kept as it is\n"),
    ]
    forge.post_review(repo, pull.number, NewReview(pull.head_commit, "Summary", comments))

    found = stage.activity(pull.ref)
    assert {each.author.id for each in found} == {stage.bot.id}
    assert [each.body for each in found if each.body] == ["Summary"]
    reviews = [each for each in found if isinstance(each, Review)]
    assert {each.verdict for each in reviews} == {"comment"}
    one, two = (comment for each in reviews for comment in each.comments)
    assert (one.path, one.line, one.body, two.line) == ("b.py", 1, comments[0].body, 3)
    fence, *inside = two.body.split("\n")[-4:]
    assert inside == ["```", "@kept as it is", "````"]
    assert fence.startswith("````" if stage.is_gitea else "````suggestion")
    assert one.reply_to != two.reply_to


def test_being_made_ready_asked_for_a_review_and_pushed_to_all_show(stage, hooks):
    forge, repo, pull = stage.forge, stage.repo, stage.open_pull(draft=True)
    stage.admin_forge.edit_pull(repo, pull.number, "Fix", "Why", draft=False)
    stage.admin_forge.register_hook(repo, hooks.url)
    stage.request_review(stage.alice, pull.number, stage.bob)
    ready, asked = stage.activity(pull.ref)
    assert (type(ready), ready.author.id) == (MadeReady, stage.admin_forge.me().id)
    assert type(asked) is ReviewRequested
    assert (asked.author.id, asked.reviewer_id) == (stage.alice.id, stage.bob.id)

    first_push = eventually(lambda: forge.pushed_at(repo, pull))
    assert first_push <= (since := stage.a_moment_later())
    head = stage.server.add_files(stage.alice, repo, {"c.py": ""}, branch=pull.head_branch)
    assert eventually(lambda: forge.pushed_at(repo, pull._replace(head_commit=head))) >= since
    assert forge.pushed_at(repo, pull) is None
    assert forge.changed_since(repo, since) == [pull.ref]

    def named():
        return [stage.admin_forge.read_hook(*each).ref for each in hooks.received]

    eventually(lambda: named().count(pull.ref) >= 2)  # The request and the push.


@pytest.mark.gitea
@pytest.mark.parametrize("stage", ["gitea"], indirect=True)
def test_gitea_is_left_with_no_draft_of_treadles_and_keeps_a_persons(stage):
    forge, repo, pull = stage.forge, stage.repo, stage.open_pull()
    review = NewReview(pull.head_commit, "Summary", [NewLineComment("b.py", 1, 1, f"{MARK} -->")])
    stage.review(stage.bot, 1, "PENDING", {1: f"{MARK} --> From a crash"}, body=MARK)
    forge.post_review(repo, 1, review)
    assert [len(each.comments) for each in stage.activity(pull.ref)] == [1]

    stage.review(stage.alice, 1, "PENDING", {2: "Her own thoughts"})
    with pytest.raises(Unavailable, match="pending review"):
        stage.admin_forge.post_review(repo, 1, review)
    assert stage.do(stage.alice, "GET", "/pulls/1/reviews")[-1]["state"] == "PENDING"


def test_treadle_can_take_back_what_it_posted(stage):
    forge, repo, pull = stage.forge, stage.repo, stage.open_pull()
    line = NewLineComment("b.py", 1, 1, f"{MARK} --> Line")
    review = NewReview(pull.head_commit, f"{MARK} --> Kept", [line])
    forge.post_review(repo, pull.number, review)
    kept = stage.activity(pull.ref)
    (first,) = (c for each in kept if isinstance(each, Review) for c in each.comments)

    forge.reply(repo, pull.number, first.reply_to, f"{MARK} --> Copy")
    forge.post_comment(repo, pull.ref, f"{MARK} --> Copy")
    line = line._replace(body=f"{MARK} --> Copy")
    forge.post_review(repo, pull.number, NewReview(pull.head_commit, line.body, [line]))
    for post in stage.activity(pull.ref):
        if post not in kept:
            forge.remove_post(repo, pull.ref, post)
    left = stage.activity(pull.ref)
    assert "Copy" not in str(left)
    assert all(each in left for each in kept)

    forge.close_pull(repo, pull.number)
    assert forge.pull(repo, pull.number).state == "closed"
