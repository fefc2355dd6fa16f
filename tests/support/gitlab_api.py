"""The fake GitLab's users, projects, issues and merge requests, from GitLab's API reference."""

import re
from datetime import datetime

from gitlab.v4 import objects as real

from tests.support.git import git
from tests.support.gitlab_routes import by_id, matching, one, route
from tests.support.gitlab_state import (
    DEVELOPER,
    MAINTAINER,
    REPORTER,
    Noteable,
    Refusal,
    places_in,
    quick_actions,
    user_shown,
)


@route("GET", real.CurrentUserManager)
def _me(call):
    return user_shown(call.account) | {"bot": call.account in call.hub.bots}


@route("GET", real.UserManager)
def _users(call):
    return call.page(matching(call, map(user_shown, call.hub.accounts.values()), "username"))


@route("GET", real.UserManager, then="/{id}")
def _user(call):
    account = one(each for each in call.hub.accounts.values() if each.id == call.path["id"])
    return user_shown(account) | {"bot": account in call.hub.bots}


@route("GET", real.PersonalAccessTokenManager, then="/self")
def _token(call):
    return {"id": 1, "active": True, "scopes": call.hub.scopes[call.account]}


@route("GET", real.CurrentUserKeyManager)
def _keys(call):
    return call.page(call.hub.keys.get(call.account, []))


@route("GET", real.ProjectManager)
def _projects(call):
    least = int(call.given["min_access_level"])
    found = (p.shown() for p in call.hub.projects if call.hub.role(call.account, p) >= least)
    return call.page(matching(call, found, "archived"))


@route("GET", real.ProjectManager, then="/{project_id}")
def _project(call):
    return call.project.shown()


@route("GET", real.ProjectMemberAllManager, then="/{id}")
def _member(call):
    account = one(each for each in call.hub.accounts.values() if each.id == call.path["id"])
    role = one(filter(None, [call.hub.role(account, call.project)]))
    state = "blocked" if account in call.hub.blocked else "active"
    return user_shown(account) | {"access_level": role, "state": state}


@route("GET", real.ProjectBranchManager, then="/{name}")
def _branch(call):
    commit = one(filter(None, [call.project.commit_of(call.path["name"])]))
    return {"name": call.path["name"], "commit": {"id": commit}}


@route("GET", real.ProjectFileManager, then="/{name}", more="ref")
def _file(call):
    listed = git(
        call.project.folder, "ls-tree", "--name-only", call.given["ref"], call.path["name"]
    )
    return {"file_path": one(listed.splitlines())}


@route("GET", real.ProjectCommitManager, then="/{id}")
def _commit(call):
    parents = git(call.project.folder, "log", "-1", "--format=%P", call.path["id"])
    return {"id": call.path["id"], "parent_ids": parents.split()}


@route("GET", "/projects/{project_id}/repository/commits/{id}/merge_requests")
def _merge_requests_of_commit(call):
    heads = ((m, [v["head_commit_sha"] for v in m.versions]) for m in call.all("merge_request"))
    return call.page([each.fields for each, commits in heads if call.path["id"] in commits])


@route("GET", real.ProjectHookManager, role=MAINTAINER)
def _hooks(call):
    return call.page([{"id": each["id"], "url": each["url"]} for each in call.project.hooks])


@route("POST", real.ProjectHookManager, role=MAINTAINER, more="confidential_note_events")
def _add_hook(call):
    if "//127.0.0.1" in call.given["url"] and not call.hub.allows_local_hooks:
        raise Refusal(422, "Invalid url given", key="error")
    call.project.hooks.append(hook := {"id": call.hub.new_id(), "push_events": True} | call.given)
    return {"id": hook["id"], "url": hook["url"]}


@route(
    "PUT", real.ProjectHookManager, then="/{id}", role=MAINTAINER, more="confidential_note_events"
)
def _edit_hook(call):
    (hook := by_id(call, call.project.hooks)).update(call.given)
    return {"id": hook["id"], "url": hook["url"]}


_NOTEABLES = (real.ProjectIssueManager, real.ProjectMergeRequestManager)


@route("GET", *_NOTEABLES, more="confidential")
def _list(call):
    if call.kind == "issue" and not call.project.settings["issues_enabled"]:
        raise Refusal(403, "403 Forbidden")
    found = [each.fields for each in reversed(call.all(call.kind))]
    if after := call.given.get("updated_after"):
        found = [each for each in found if each["updated_at"] >= datetime.fromisoformat(after)]
    return call.page(matching(call, found, "state", "source_branch", "confidential"))


@route("GET", real.ProjectIssueManager, then="/{issue_iid}")
def _issue(call):
    return call.noteable.fields


@route("GET", real.ProjectMergeRequestManager, then="/{mr_iid}")
def _merge_request(call):
    fields = call.noteable.fields
    own, branch = f"refs/merge-requests/{fields['iid']}/", fields["source_branch"]
    pipelines = [each for project in call.hub.projects for each in project.pipelines]
    homes = (fields["source_project_id"], call.project.id)
    found = [
        p for p in pipelines if p["project_id"] in homes and p["ref"].startswith((own, branch))
    ]
    return fields | {"head_pipeline": found[-1] if found else None}


def _new(call, numbered, **fields):
    iid, now = len(numbered) + 1, call.hub.now()
    fields |= {"id": call.hub.new_id(), "iid": iid, "project_id": call.project.id, "labels": []}
    fields |= {"state": "opened", "description": None, "author": user_shown(call.account)}
    fields |= {"web_url": f"{call.hub.url}/{call.project.path}/-/{call.kind}s/{iid}"}
    call.noteable = numbered[iid] = Noteable(call.kind, fields | {"created_at": now})


@route("POST", real.ProjectIssueManager)
def _open_issue(call):
    _new(call, call.project.issues, confidential=False)
    return _edit(call)


@route("POST", real.ProjectMergeRequestManager, role=DEVELOPER)
def _open_merge_request(call):
    source, branch = call.project, call.given["source_branch"]
    call.project = call.hub.find(str(call.given.get("target_project_id", source.id)))
    same = {"state": "opened", "source_branch": branch, "source_project_id": source.id}
    for each in call.all("merge_request"):
        if same.items() <= each.fields.items():
            said = "Another open merge request already exists for this source branch"
            raise Refusal(409, [f"{said}: !{each.fields['iid']}"])
    fields = {"target_branch": call.given["target_branch"], "target_project_id": call.project.id}
    _new(call, call.project.merge_requests, **same, **fields, sha=None, draft=False)
    _edit(call)
    answered = dict(call.noteable.fields)  # GitLab finds the commits in the background.
    call.hub.follow_pushes()
    return answered


@route("PUT", real.ProjectIssueManager, then="/{issue_iid}", role=REPORTER)
@route("PUT", real.ProjectMergeRequestManager, then="/{mr_iid}", role=DEVELOPER)
def _edit(call):
    fields, given = call.noteable.fields, call.given
    if len(given.get("title", "")) > 255:
        raise Refusal(400, {"title": ["is too long (maximum is 255 characters)"]})
    was_draft = fields.get("draft")
    fields |= {k: given[k] for k in ("title", "confidential", "allow_collaboration") if k in given}
    if "description" in given:
        fields["description"] = _after_commands(call, given["description"])
    if "state_event" in given:
        fields["state"] = {"close": "closed", "reopen": "opened"}[given["state_event"]]
    if "labels" in given:
        _relabel(call, given["labels"] or [])
    if call.kind == "merge_request":
        fields["draft"] = bool(re.match(r"(?i)\[draft\]|\(draft\)|draft:", fields["title"]))
        if was_draft and not fields["draft"]:
            _note(call, "marked this merge request as **ready**", system=True)
    if asked := [
        a for a in call.hub.accounts.values() if int(a.id) in given.get("reviewer_ids", ())
    ]:
        names = " and ".join(f"@{each.login}" for each in asked)
        _note(call, f"requested review from {names}", system=True)
    call.hub.changed(call.project, call.noteable)
    return fields


def _relabel(call, labels):
    before, call.noteable.fields["labels"] = set(call.noteable.fields["labels"]), labels
    for name in sorted(before ^ set(labels)):
        event = {"id": call.hub.new_id(), "action": "remove" if name in before else "add"}
        event |= {"user": user_shown(call.account), "label": {"name": name}}
        call.noteable.label_events.append(event | {"created_at": call.hub.now()})


def _after_commands(call, text):
    commands, rest = quick_actions(text)
    call.hub.commands += commands
    return rest


@route("PUT", "/projects/{project_id}/merge_requests/{mr_iid}/merge", role=DEVELOPER)
def _merge(call):
    fields = call.noteable.fields
    if fields["draft"]:
        raise Refusal(405, "405 Method Not Allowed")
    merged = call.hub.merged_result(call.project, fields)
    git(call.project.folder, "update-ref", f"refs/heads/{fields['target_branch']}", merged)
    fields["state"] = "merged"
    call.hub.changed(call.project, call.noteable)
    return fields


@route("POST", "/projects/{project_id}/merge_requests/{mr_iid}/approve", role=DEVELOPER)
def _approve(call):
    _note(call, "approved this merge request", system=True)
    return call.noteable.fields


@route("GET", real.ProjectMergeRequestDiffManager)
def _versions(call):
    newest_first = reversed(call.noteable.versions)
    return call.page([{k: v for k, v in each.items() if k != "diffs"} for each in newest_first])


@route("GET", real.ProjectMergeRequestDiffManager, then="/{id}")
def _version(call):
    return by_id(call, call.noteable.versions)


@route(
    "GET",
    real.ProjectIssueResourceLabelEventManager,
    real.ProjectMergeRequestResourceLabelEventManager,
)
def _label_events(call):
    return call.page(call.noteable.label_events)


_NOTES = (real.ProjectIssueNoteManager, real.ProjectMergeRequestNoteManager)
_DISCUSSIONS = (real.ProjectIssueDiscussionManager, real.ProjectMergeRequestDiscussionManager)


def _note(call, body, **fields):
    return call.hub.add_note(call.project, call.noteable, call.account, body, **fields)


@route("GET", *_DISCUSSIONS)
def _discussions(call):
    return call.page(call.noteable.discussions())


@route("POST", *_NOTES, more="internal")
def _add_note(call):
    body = _after_commands(call, call.given["body"])
    return _note(call, body, internal=call.given.get("internal", False))


@route("PUT", *_NOTES, then="/{id}")
def _edit_note(call):
    note = by_id(call, call.noteable.notes)
    if note["author"] != user_shown(call.account):
        raise Refusal(403, "403 Forbidden")
    note["body"] = _after_commands(call, call.given["body"])
    return note


@route("DELETE", *_NOTES, then="/{id}")
def _delete_note(call):
    call.noteable.notes.remove(by_id(call, call.noteable.notes))


@route("POST", real.ProjectMergeRequestDiscussionManager)
def _start_discussion(call):
    at = call.given["position"]
    shas = [at[f"{name}_sha"] for name in ("base", "start", "head")]
    places = {
        (diff["old_path"], diff["new_path"], *place)
        for each in call.noteable.versions
        if shas == [each[f"{name}_commit_sha"] for name in ("base", "start", "head")]
        for diff in each["diffs"]
        for place in places_in(diff["diff"])
    }
    if (at["old_path"], at["new_path"], at.get("old_line"), at.get("new_line")) not in places:
        raise Refusal(400, '400 Bad request - Note {:line_code=>["must be a valid line code"]}')
    assert at["position_type"] == "text"
    note = _note(call, _after_commands(call, call.given["body"]), position=at, type="DiffNote")
    return {"id": note["discussion_id"], "notes": [note]}


@route("POST", real.ProjectMergeRequestDiscussionNoteManager)
def _reply(call):
    first = one(n for n in call.noteable.notes if n["discussion_id"] == call.path["discussion_id"])
    shared = {k: first[k] for k in ("discussion_id", "position", "type", "internal") if k in first}
    return _note(call, _after_commands(call, call.given["body"]), **shared)


@route("POST", "/projects/{project_id}/uploads", more="file")
def _upload(call):
    name, uploads = call.given["file"].get_filename(), call.project.uploads
    url = f"/uploads/{len(uploads):032x}/{name}"
    uploads[url] = call.given["file"].get_payload(decode=True)
    whole = f"/-/project/{call.project.id}{url}"
    return {"alt": name, "url": url, "full_path": whole, "markdown": f"![{name}]({url})"}
