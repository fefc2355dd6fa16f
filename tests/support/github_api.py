"""The operations of the fake GitHub. Each takes a call, and returns the body of its reply."""

import re
import secrets
import tempfile
from datetime import UTC, datetime

from tests.support.git import git
from tests.support.github_state import Issue, Refusal, invalid, shown, stamp

ROUTES = []
REPO = "/repos/{owner}/{repo}"
ISSUE = REPO + "/issues/{issue_number}"
PULL = REPO + "/pulls/{pull_number}"


def route(method, template, status=200, needs="read"):
    """`needs` is a right in the repository, "app" for the App's own credential, or "nothing"."""
    pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template))

    def add(function):
        ROUTES.append((method, pattern, template, status, needs, function))
        return function

    return add


def _one(found):
    for each in found:
        return each
    raise Refusal(404, "Not Found")


@route("GET", "/user")
def _me(call):
    if call.installation:
        raise Refusal(403, "Resource not accessible by integration")
    if call.token.startswith("ghp_"):
        call.headers["X-OAuth-Scopes"] = call.hub.scopes
    return shown(call.account) | {"user_view_type": "private"}


@route("GET", "/users/{username}")
def _user(call):
    return shown(_one(a for a in call.hub.accounts if a.login == call.path["username"]))


@route("GET", "/user/repos")
def _repositories(call):
    login = call.account.login
    return call.page([r.shown(login) for r in call.hub.repos.values() if login in r.rights])


@route("GET", "/app", needs="app")
def _app(call):
    return {"slug": call.app.account.login.removesuffix("[bot]"), "events": call.app.events}


@route("PATCH", "/app/hook/config", needs="app")
def _set_app_hook(call):
    if call.app.hook is None:
        raise Refusal(404, "Not Found")
    call.app.hook |= call.body
    return call.app.hook | {"secret": "********"}


@route("GET", "/app/installations", needs="app")
def _installations(call):
    return call.page(
        [
            {"id": each, "permissions": call.app.permissions}
            for each in call.app.installations.values()
        ]
    )


@route("GET", REPO + "/installation", needs="app")
def _installation(call):
    return {"id": _one({call.repo.installation} & set(call.app.installations.values()))}


@route("POST", "/app/installations/{installation_id}/access_tokens", 201, "app")
def _new_token(call):
    number = _one({int(call.path["installation_id"])} & set(call.app.installations.values()))
    token, expiry = f"ghs_{secrets.token_hex(18)}", datetime.now(UTC) + call.app.token_life
    call.hub.tokens[token] = (call.app.account, number)
    call.app.issued.append(token)
    return {"token": token, "expires_at": stamp(expiry)}


@route("GET", "/installation/repositories")
def _installed(call):
    found = [r.shown() for r in call.hub.repos.values() if r.installation == call.installation]
    return {"total_count": len(found), "repositories": call.page(found)}


@route("GET", REPO)
def _repository(call):
    return call.repo.shown(call.account.login)


@route("GET", REPO + "/collaborators/{username}/permission")
def _permission(call):
    login = call.path["username"]
    _one(a for a in call.hub.accounts if a.login == login and shown(a)["type"] == "User")
    return {"permission": call.repo.right(login), "role_name": call.repo.right(login)}


@route("GET", REPO + "/hooks", needs="admin")
def _hooks(call):
    return call.page(call.repo.hooks)


@route("POST", REPO + "/hooks", 201, "admin")
def _add_hook(call):
    call.repo.hooks.append(call.body | {"id": call.hub.new_id()})
    return call.repo.hooks[-1]


@route("PATCH", REPO + "/hooks/{hook_id}", needs="admin")
def _edit_hook(call):
    hook = _one(each for each in call.repo.hooks if str(each["id"]) == call.path["hook_id"])
    hook |= call.body
    return hook


def _written(call, **fields):
    made = {"id": call.hub.new_id(), "user": shown(call.account), "created_at": stamp()}
    return made | {"updated_at": stamp()} | fields


def _new_issue(call, kind):
    number = len(call.repo.issues) + 1
    fields = _written(call, title=call.body["title"], body=call.body.get("body") or None)
    fields |= {"number": number, "state": "open", "labels": []}
    fields["html_url"] = f"{call.hub.url}/{call.repo.name}/{kind}/{number}"
    call.issue = call.repo.issues[number] = Issue(fields)
    return call.issue


@route("GET", REPO + "/issues")
def _issues(call):
    state, order = call.query.get("state", "open"), call.query.get("sort", "created") + "_at"
    found = [i.fields for i in call.repo.issues.values() if state in ("all", i.fields["state"])]
    newest_first = call.query.get("direction", "desc") == "desc"
    return call.page(sorted(found, key=lambda i: (i[order], i["id"]), reverse=newest_first))


@route("POST", REPO + "/issues", 201)
def _open_issue(call):
    issue = _new_issue(call, "issues")
    call.announce("issues", "opened")
    if call.body.get("labels") and call.repo.right(call.account.login) != "read":
        _label(call)
    return issue.fields


@route("PATCH", REPO + "/issues/comments/{comment_id}", needs="write")
def _edit_comment(call):
    wanted = int(call.path["comment_id"])
    issues = call.repo.issues.values()
    call.issue, comment = _one((i, c) for i in issues for c in i.comments if c["id"] == wanted)
    comment |= call.body | {"updated_at": stamp()}
    call.announce("issue_comment", "edited")
    return comment


@route("DELETE", REPO + "/issues/comments/{comment_id}", 204)
def _delete_comment(call):
    _delete(call, [each.comments for each in call.repo.issues.values()])


@route("DELETE", REPO + "/pulls/comments/{comment_id}", 204)
def _delete_line_comment(call):
    _delete(call, [each.line_comments for each in call.repo.issues.values()])


def _delete(call, lists):
    wanted = int(call.path["comment_id"])
    comments, comment = _one((cs, c) for cs in lists for c in cs if c["id"] == wanted)
    comments.remove(comment)


@route("PUT", PULL + "/reviews/{review_id}")
def _edit_review(call):
    review = _one(r for r in call.issue.reviews if r["id"] == int(call.path["review_id"]))
    review |= call.body
    return review


@route("GET", ISSUE)
def _issue(call):
    return call.issue.fields


@route("PATCH", ISSUE, needs="write")
def _edit_issue(call):
    call.issue.fields |= call.body
    call.announce("issues", "closed" if call.body.get("state") == "closed" else "edited")
    return call.issue.fields


@route("POST", ISSUE + "/labels", needs="write")
def _label(call):
    labels = call.issue.fields["labels"]
    for name in call.body["labels"]:
        if {"name": name} not in labels:
            labels.append({"name": name})
            _label_event(call, "labeled", name)
    return labels


@route("DELETE", ISSUE + "/labels/{name}", needs="write")
def _unlabel(call):
    call.issue.fields["labels"].remove({"name": call.path["name"]})
    _label_event(call, "unlabeled", call.path["name"])
    return call.issue.fields["labels"]


def add_event(call, event, **fields):
    made = {"id": call.hub.new_id(), "actor": shown(call.account), "created_at": stamp()}
    call.issue.events.append(made | {"event": event} | fields)


def _label_event(call, event, name):
    add_event(call, event, label={"name": name})
    call.announce("pull_request" if call.issue.pull else "issues", event)


@route("GET", ISSUE + "/events")
def _events(call):
    return call.page(call.issue.events)


@route("GET", ISSUE + "/comments")
def _comments(call):
    since = call.query.get("since", "")
    return call.page([each for each in call.issue.comments if each["updated_at"] > since])


@route("POST", ISSUE + "/comments", 201)
def _comment(call):
    call.issue.comments.append(_written(call, **call.body))
    call.announce("issue_comment", "created")
    return call.issue.comments[-1]


@route("GET", REPO + "/pulls")
def _pulls(call):
    state, head = call.query.get("state", "open"), call.query.get("head")
    found = [call.repo.shown_pull(each) for each in call.repo.issues.values() if each.pull]
    found = [p for p in found if state in ("all", p["state"])]
    return call.page([p for p in found if head in (None, p["head"]["label"])][::-1])


@route("POST", REPO + "/pulls", 201)
def _open_pull(call):
    """A head like `someone:branch` is their fork's or, if they have none, as if it were."""
    repo, owner = call.repo, call.path["owner"]

    def side(text):
        source, _, branch = text.rpartition(":")
        if fork := repo.forks.get(source):
            git(repo.folder, "fetch", "-q", fork.folder, f"{branch}:refs/pull/{source}/head")
            return {
                "ref": branch,
                "label": text,
                "sha": fork.commit_of(branch),
                "repo": fork.shown(),
            }
        if not (commit := repo.commit_of(branch)):
            raise Refusal(422, "Validation Failed", errors=[{"code": "invalid", "field": "head"}])
        home = repo.shown() | ({"id": call.hub.new_id()} if source not in ("", owner) else {})
        home["pushed_at"] = stamp()
        return {"ref": branch, "label": f"{source or owner}:{branch}", "sha": commit, "repo": home}

    head, base, draft = side(call.body["head"]), side(call.body["base"]), call.body.get("draft")
    if draft and not repo.has_drafts:
        raise invalid("Draft pull requests are not supported in this repository.")
    still_open = [i.pull for i in repo.issues.values() if i.pull and i.fields["state"] == "open"]
    if any(each["head"]["label"] == head["label"] for each in still_open):
        raise invalid(f"A pull request already exists for {head['label']}.")
    if not git(repo.folder, "rev-list", f"{base['sha']}..{head['sha']}"):
        raise invalid(f"No commits between {base['ref']} and {head['ref']}")
    issue = _new_issue(call, "pull")
    issue.fields["pull_request"] = {"html_url": issue.fields["html_url"]}
    issue.pull = {"head": head, "base": base, "draft": bool(draft), "merged_at": None}
    issue.pull["maintainer_can_modify"] = call.body.get("maintainer_can_modify", False)
    issue.fork = repo.forks.get(call.body["head"].rpartition(":")[0])
    issue.pull["node_id"] = f"PR_{issue.fields['id']}"
    call.announce("pull_request", "opened")
    return repo.shown_pull(issue)


@route("GET", PULL)
def _pull(call):
    return call.repo.shown_pull(call.issue)


@route("PATCH", PULL, needs="write")
def _edit_pull(call):
    call.issue.fields |= call.body
    call.announce("pull_request", "closed" if call.body.get("state") == "closed" else "edited")
    return call.repo.shown_pull(call.issue)


@route("PUT", PULL + "/merge", needs="write")
def _merge(call):
    pull = call.repo.shown_pull(call.issue)
    if pull["draft"] or pull["state"] != "open":
        raise Refusal(405, "Pull Request is not mergeable")
    with tempfile.TemporaryDirectory() as work:
        git(work, "clone", "-q", "-b", pull["base"]["ref"], call.repo.folder, ".")
        git(work, "merge", "-q", "--no-ff", "-m", pull["title"], pull["head"]["sha"])
        git(work, "push", "-q")
    call.issue.fields["state"], call.issue.pull["merged_at"] = "closed", stamp()
    call.announce("pull_request", "closed")
    return {"merged": True, "sha": call.repo.commit_of(pull["base"]["ref"])}


def _changed_files(call):
    pull, folder = call.repo.shown_pull(call.issue), call.repo.folder
    span = f"{pull['base']['ref']}...{pull['head']['sha']}"
    for line in git(folder, "-c", "core.quotePath=off", "diff", "--name-status", span).splitlines():
        paths = line.split("\t")[1:]
        _, start, patch = git(folder, "diff", span, "--", *paths).partition("\n@@")
        yield {"filename": paths[-1]} | ({"patch": f"@@{patch}"} if start else {})


@route("GET", PULL + "/files")
def _files(call):
    return call.page(list(_changed_files(call)))


@route("POST", PULL + "/requested_reviewers", 201, "write")
def _request_review(call):
    for account in (a for a in call.hub.accounts if a.login in call.body["reviewers"]):
        people = {"requested_reviewer": shown(account), "review_requester": shown(call.account)}
        add_event(call, "review_requested", **people)
    call.announce("pull_request", "review_requested")
    return call.repo.shown_pull(call.issue)


def _unprocessable(message):
    return Refusal(422, "Unprocessable Entity", errors=[message])


@route("GET", PULL + "/reviews")
def _reviews(call):
    mine = shown(call.account)
    return call.page([r for r in call.issue.reviews if "submitted_at" in r or r["user"] == mine])


@route("POST", PULL + "/reviews")
def _review(call):
    if any(
        "submitted_at" not in r and r["user"] == shown(call.account) for r in call.issue.reviews
    ):
        raise _unprocessable("User can only have one pending review per pull request")
    patches = {each["filename"]: each.get("patch", "") for each in _changed_files(call)}
    for each in call.body.get("comments", ()):
        first, last = each.get("start_line", each["line"]), each["line"]
        heads = re.findall(r"(?m)^@@ \S+ \+(\d+),?(\d*)", patches.get(each["path"], ""))
        if not any(int(at) <= first <= last < int(at) + int(n or 1) for at, n in heads):
            raise _unprocessable("Line could not be resolved")
        if each.get("start_line") == last:
            raise _unprocessable("Pull request review thread start line must precede the end line.")
    return _add_review(call, call.body.get("event"), call.body.get("comments", ()), call.body)


def _add_review(call, event, comments, fields):
    states = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}
    review = _written(call, body=fields.get("body", ""), state=states.get(event, "PENDING"))
    call.issue.reviews.append(review)
    for each in comments:
        hunk = f"@@ -0,0 +{each['line']} @@"
        made = _written(call, pull_request_review_id=review["id"], diff_hunk=hunk, **each)
        call.issue.line_comments.append(made)
    if event:
        review["submitted_at"] = stamp()
        call.announce("pull_request_review", "submitted")
    return review


@route("GET", PULL + "/comments")
def _line_comments(call):
    pending = [each["id"] for each in call.issue.reviews if "submitted_at" not in each]
    comments = call.issue.line_comments
    return call.page([each for each in comments if each["pull_request_review_id"] not in pending])


@route("POST", PULL + "/comments/{comment_id}/replies", 201)
def _reply(call):
    comments, wanted = call.issue.line_comments, int(call.path["comment_id"])
    first = _one(c for c in comments if c["id"] == wanted and "in_reply_to_id" not in c)
    place = {"path": first["path"], "line": first["line"], "in_reply_to_id": wanted}
    _add_review(call, "COMMENT", [place | call.body], {})
    return comments[-1]


@route("POST", REPO + "/statuses/{sha}", 201, "write")
def _set_status(call):
    status = call.repo.statuses[call.path["sha"], call.body["context"]] = call.body
    call.hub.deliver(call.repo, "status", {"sha": call.path["sha"]})
    return status


def _of_commit(found, commit):
    return [each for (sha, _), each in found.items() if sha == commit]


@route("GET", REPO + "/commits/{ref}/status")
def _statuses(call):
    return {"statuses": call.page(_of_commit(call.repo.statuses, call.path["ref"]))}


@route("GET", REPO + "/commits/{ref}/check-runs")
def _check_runs(call):
    if call.account.token.startswith("github_pat_"):
        raise Refusal(403, "Resource not accessible by personal access token")
    runs = _of_commit(call.repo.jobs, call.path["ref"])
    return {"check_runs": call.page([run | {"app": {"slug": "github-actions"}} for run in runs])}


@route("GET", REPO + "/actions/runs")
def _workflow_runs(call):
    jobs, runs = _of_commit(call.repo.jobs, call.query["head_sha"]), []
    for run in sorted({job["run_id"] for job in jobs}, reverse=True):
        own = [job for job in jobs if job["run_id"] == run]
        ends = {job["conclusion"] for job in own}
        worst = next((end for end in (None, "failure", "cancelled") if end in ends), "success")
        fields = {"id": run, "workflow_id": call.repo.workflows[run], "conclusion": worst}
        runs.append(fields | {"check_suite_id": own[0]["check_suite"]["id"]})
    return {"workflow_runs": call.page(runs)}


@route("GET", REPO + "/actions/runs/{run_id}/jobs")
def _workflow_jobs(call):
    return {"jobs": [j for j in call.repo.jobs.values() if str(j["run_id"]) == call.path["run_id"]]}


@route("GET", REPO + "/actions/jobs/{job_id}/logs", 302)
def _log(call):
    if call.path["job_id"] not in call.hub.logs:
        raise Refusal(410, "Gone")
    call.headers["Location"] = f"{call.hub.log_store}/{call.path['job_id']}"
