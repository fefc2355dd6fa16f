"""What is special to GitLab: its numbers, notes, roles, tokens and reviews."""

import json
from datetime import timedelta

import pytest

from tests.support.gitlab_stage import SECRET, GitLabStage
from tests.support.gitlab_state import DEVELOPER, MAINTAINER, REPORTER, Refusal
from webapp.forges.gitlab import GitLab
from webapp.forges.http import Rejected
from webapp.forges.protocol import (
    MARK,
    BadHook,
    Comment,
    Forbidden,
    NewLineComment,
    NewReview,
    NotFound,
    Person,
    Ref,
    Review,
    Unauthorized,
    Unavailable,
)

ISSUE, REQUEST = Ref(1), Ref(1, "!")


@pytest.fixture
def stage(gitlab):
    return GitLabStage(gitlab)


def test_issue_1_and_merge_request_1_are_different_things(stage):
    forge, repo = stage.forge, stage.repo
    assert (stage.open_issue(), stage.open_pull().ref) == (1, REQUEST)
    ids = [forge.post_comment(repo, ref, "Working") for ref in (ISSUE, REQUEST)]
    for ref, name in zip((ISSUE, REQUEST), ids, strict=True):
        forge.edit_comment(repo, name, f"On {ref}")
    assert [each.body for ref in (ISSUE, REQUEST) for each in stage.activity(ref)] == [
        "On #1",
        "On !1",
    ]
    assert [forge.issue(repo, ref).title for ref in (ISSUE, REQUEST)] == ["Crash", "Fix"]
    since = forge.issue(repo, ISSUE).created_at
    assert forge.changed_since(repo, since) == [ISSUE, REQUEST]
    stage.state.settings["issues_enabled"] = False
    assert forge.changed_since(repo, since) == [REQUEST]


def test_a_poll_sees_a_note_that_did_not_move_the_time_of_the_last_change(stage):
    stage.open_issue()
    stage.server.wait(50)
    since = stage.server.now()
    stage.comment(stage.bob, ISSUE, "@treadle")
    assert stage.state.issues[1].fields["updated_at"] < since
    assert stage.forge.changed_since(stage.repo, since) == [ISSUE]


def test_internal_and_system_notes_and_confidential_issues_are_kept_out(stage):
    stage.open_issue(), stage.open_issue(confidential=True)
    stage.comment(stage.bob, ISSUE, "@treadle the password", internal=True)
    for fields in ({"system": True}, {"confidential": True}):
        stage.server.add_note(stage.state, stage.state.issues[1], stage.bob, "@treadle", **fields)
    assert stage.activity(ISSUE) == []
    assert [each.ref for each in stage.forge.open_issues(stage.repo)] == [ISSUE]
    assert stage.forge.issue(stage.repo, Ref(2)).is_confidential


def test_roles_come_from_groups_too_and_bots_and_blocked_people_have_none(stage):
    server = stage.server
    names = ("inherits", "invited", "capped", "blocked", "deploys", "project_7_bot_0a1b")
    inherits, invited, capped, blocked, service, token = map(server.user, names)
    server.groups["alice-org/team"] = dict.fromkeys([inherits, blocked, service, token], DEVELOPER)
    server.groups |= {"friends": {invited: MAINTAINER}, "auditors": {capped: MAINTAINER}}
    stage.state.invited = {"friends": DEVELOPER, "auditors": REPORTER}
    server.blocked, server.bots = {blocked}, {service, token}

    def may(account):
        return stage.forge.can_write(stage.repo, Person(account.id, account.login, ""))

    assert list(map(may, (inherits, invited, capped, blocked))) == [True, True, False, False]
    with pytest.raises(Forbidden, match="deploys is a bot"):
        may(service)
    me = GitLab(server.url, token.token, SECRET).me()
    assert (me.is_bot, me.email) == (True, f"{token.id}-{token.login}@users.noreply.127.0.0.1")


def test_a_token_that_is_weak_limited_or_expired_gets_an_error_that_says_so(stage):
    forge, server = stage.forge, stage.server
    stage.open_issue()
    assert forge.missing_rights() == []
    with pytest.raises(Forbidden, match="Only a Maintainer"):
        forge.register_hook(stage.repo, "https://treadle.example.test/hooks/")
    server.allows_local_hooks = False
    with pytest.raises(Rejected, match="Outbound requests"):
        stage.admin_forge.register_hook(stage.repo, "http://127.0.0.1/hooks/")
    for name in ("shop", "group/../shop", "group/shop?x", "a/" * 100 + "b"):
        with pytest.raises(NotFound, match="not a project's path"):
            forge.repository(name)

    server.scopes[stage.bot] = ["read_api"]
    assert [each.name for each in forge.missing_rights()] == ["api"]
    with pytest.raises(Forbidden, match="insufficient_scope"):
        forge.post_comment(stage.repo, ISSUE, "Hello")
    del server.accounts[stage.bot.token]
    with pytest.raises(Unauthorized, match="expired"):
        forge.me()

    def limit(call):
        raise Refusal(429, "Retry later", {"Retry-After": "42"})

    server.refuse = limit
    with pytest.raises(Unavailable) as raised:
        forge.me()
    assert raised.value.wait == 42


def test_only_keys_that_can_still_sign_are_listed(stage):
    past, future = (stage.server.now() + timedelta(days=days) for days in (-1, 1))
    stage.server.keys[stage.bot] = [
        {"key": "a", "usage_type": "auth", "expires_at": None},
        {"key": "b", "usage_type": "signing", "expires_at": past},
        {"key": "c", "usage_type": "signing", "expires_at": future},
        {"key": "d", "usage_type": "auth_and_signing", "expires_at": None},
    ]
    assert stage.forge.signing_keys("bot") == ["c", "d"]


def test_a_forks_merge_request_is_not_taken_for_the_projects_own(stage):
    server = stage.server
    fork = server.fork(stage.rita, stage.repo)
    head = server.add_files(stage.rita, fork, {"c.py": ""}, new_branch="treadle/fix")
    fields = {"source_branch": "treadle/fix", "target_branch": "main", "title": "[Draft] Mine"}
    fields |= {"target_project_id": stage.state.id, "allow_collaboration": True}
    server.project(stage.rita, fork).mergerequests.create(fields)
    pull = stage.forge.pull(stage.repo, 1)
    assert (pull.title, pull.draft, pull.head_commit) == ("Mine", True, head)
    assert (pull.from_fork, pull.allows_edits) == (True, True)
    assert pull.fork_url == f"{server.url}/{fork}.git"
    assert stage.forge.find_pull(stage.repo, "treadle/fix") is None

    server.find(fork).visibility = "private"
    assert stage.forge.pull(stage.repo, 1) == pull._replace(fork_url="")
    stage.state.merge_requests[1].fields["sha"] = None
    with pytest.raises(Unavailable, match="commits of !1"):
        stage.forge.pull(stage.repo, 1)


def test_notes_made_together_are_one_review_even_if_read_halfway(stage, monkeypatch):
    stage.open_pull()
    stage.review(stage.bob, 1, "COMMENT", {1: "One"}, body="")
    rest = [lambda: stage.review(stage.bob, 1, "APPROVE", {2: "Two"}, body="Fine")]
    monkeypatch.setattr("webapp.forges.gitlab_notes.sleep", lambda _: rest and rest.pop()())
    (review,) = stage.activity(REQUEST)
    assert ([each.body for each in review.comments], review.verdict) == (["One", "Two"], "approved")
    assert review.comments[1].diff_hunk == "@@ -0,0 +1,3 @@\n+1\n+2"

    stage.server.wait(10)
    stage.comment(stage.bob, REQUEST, "Later")
    same, later = stage.activity(REQUEST)
    assert (same, type(later)) == (review, Comment)

    stage.server.wait(10)
    stage.review(stage.bob, 1, "COMMENT", {}, body="Only a summary")
    last = stage.activity(REQUEST)[-1]
    assert (type(last), last.body, last.verdict) == (Review, "Only a summary", "comment")


def test_a_review_lands_on_unchanged_lines_of_an_older_push_and_survives_failures(stage):
    forge, repo, server = stage.forge, stage.repo, stage.server
    lines = [f"line {number}\n" for number in range(1, 21)]
    server.add_files(stage.alice, repo, {"long.py": "".join(lines)})
    changed = "".join([*lines[:9], "new\n", *lines[9:]])
    reviewed = server.add_files(stage.alice, repo, {"long.py": changed}, new_branch="fix")
    forge.open_pull(repo, "fix", "main", "Fix", "", draft=False)
    assert forge.hunks(repo, 1) == {"long.py": [range(7, 14)]}
    server.add_files(stage.alice, repo, {"long.py": "pushed meanwhile\n"}, branch="fix")
    assert forge.hunks(repo, 1) == {"long.py": [range(1, 2)]}
    comments = [
        NewLineComment("long.py", 10, 10, f"{MARK} --> Added"),
        NewLineComment("long.py", 10, 12, f"{MARK} --> Unchanged", "better\n"),
    ]
    review = NewReview(reviewed, f"{MARK} --> Summary", comments)
    with pytest.raises(Rejected, match="not in the merge request's diff"):
        forge.post_review(repo, 1, review._replace(comments=[comments[0]._replace(last_line=1)]))

    def fail_the_second(status):
        def refuse(call):
            if "Unchanged" in call.given.get("body", ""):
                raise Refusal(status, "No")

        server.refuse = refuse

    fail_the_second(400)
    with pytest.raises(Rejected):
        forge.post_review(repo, 1, review)
    assert stage.activity(REQUEST) == []
    fail_the_second(502)
    with pytest.raises(Unavailable):
        forge.post_review(repo, 1, review)
    assert [type(each) for each in stage.activity(REQUEST)] == [Review]

    server.refuse = lambda call: None
    for _ in range(2):
        forge.post_review(repo, 1, review)
    added, unchanged, summary = stage.state.merge_requests[1].notes
    assert [each["position"].get("old_line") for each in (added, unchanged)] == [None, 11]
    assert unchanged["body"].endswith("```suggestion:-2+0\nbetter\n```")
    assert summary["body"] == review.body


def _into(project):
    return {"iid": 6, "target_project_id": project}


@pytest.mark.parametrize(
    ("payload", "ref", "commit"),
    [
        ({"object_kind": "work_item", "object_attributes": {"iid": 5}}, Ref(5), ""),
        ({"object_kind": "note", "merge_request": {"iid": 5}}, Ref(5, "!"), ""),
        ({"object_kind": "note", "object_attributes": {"id": 5}, "commit": {}}, None, ""),
        ({"object_kind": "pipeline", "object_attributes": {"iid": 5, "sha": "a"}}, None, "a"),
        ({"object_kind": "pipeline", "merge_request": {"iid": 6}}, Ref(6, "!"), ""),
        ({"object_kind": "pipeline", "merge_request": _into(1)}, Ref(6, "!"), ""),
        ({"object_kind": "pipeline", "merge_request": _into(2)}, None, ""),
        ({"object_kind": "build", "sha": "a", "commit": {"id": 5}}, None, ""),
    ],
)
def test_a_hook_names_an_issue_a_merge_request_or_a_commit(payload, ref, commit):
    payload = payload | {"project": {"id": 1, "path_with_namespace": "group/shop"}}
    forge, body = GitLab("https://gitlab.example.test", "", SECRET), json.dumps(payload).encode()
    hook = forge.read_hook({"X-Gitlab-Token": SECRET}, body)
    assert (hook.ref, hook.commit) == (ref, commit)
    assert forge.read_hook({"x-gitlab-token": SECRET}, body).id == hook.id
    for headers, sent in [({}, body), ({"X-Gitlab-Token": SECRET}, b"[]")]:
        with pytest.raises(BadHook):
            forge.read_hook(headers, sent)
