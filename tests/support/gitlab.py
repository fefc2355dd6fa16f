"""A fake self-managed GitLab under a sub-path on loopback, with real git behind it.

People act on it through python-gitlab. A request that breaks the API's rules lands in `faults`, and
a quick action that would have run lands in `commands`.
"""

import base64
import email
import itertools
import json
import re
import secrets
import tempfile
import threading
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import httpx
from gitlab import Gitlab

from tests.support import gitlab_api, gitlab_ci_api, servers  # noqa: F401 (They add the routes.)
from tests.support.git import commit, git
from tests.support.gitea import Account
from tests.support.gitlab_routes import ROUTES
from tests.support.gitlab_state import (
    DEVELOPER,
    MAINTAINER,
    OWNER,
    REPORTER,
    Project,
    Refusal,
    as_json,
    user_shown,
)

ROOT = "/gitlab"
_ROLES = {"read": REPORTER, "write": DEVELOPER, "admin": MAINTAINER}


class FakeGitLab(ExitStack):
    def __init__(self, root):
        super().__init__()
        self.root, self.page_size = Path(root), 100
        self.accounts, self.scopes, self.keys, self.groups, self.logs = {}, {}, {}, {}, {}
        self.projects, self.faults, self.commands, self.deliveries = [], [], [], []
        self.bots, self.blocked = set(), set()
        self.allows_local_hooks = True
        self.refuse = lambda call: None
        """Sees each request first, and can raise a Refusal."""
        self.ahead = timedelta()
        self.new_id = itertools.count(101).__next__
        self.lock = threading.RLock()
        self._courier = self.enter_context(ThreadPoolExecutor(1))
        server = self.enter_context(servers.HttpServer(_Handler))
        server.hub, server.root = self, self.root
        self.url = f"http://127.0.0.1:{server.server_port}{ROOT}"

    def now(self):
        return datetime.now(UTC) + self.ahead

    def wait(self, seconds):
        """Moves GitLab's clock on."""
        self.ahead += timedelta(seconds=seconds)

    def client(self, account):
        made = self.enter_context(Gitlab(self.url, private_token=account.token))
        made.session.trust_env = False
        return made

    def project(self, account, path):
        return self.client(account).projects.get(path, lazy=True)

    def user(self, name, scopes=("api",)):
        account = Account(str(self.new_id()), name, f"glpat-{secrets.token_hex(10)}")
        self.accounts[account.token], self.scopes[account] = account, list(scopes)
        return account

    def repository(self, owner, files, collaborators=(), *, private=True):
        number = self.new_id()
        path, folder = f"{owner.login}-org/team/shop{number}", self.root / f"{number}.git"
        folder.mkdir(parents=True)
        git(folder, "init", "-q", "--bare", "--initial-branch=main", "--template=")
        with (folder / "config").open("a") as config:
            config.write("[http]\nreceivepack = true\n[uploadpack]\nallowAnySHA1InWant = true\n")
        members = {each: _ROLES[right] for each, right in dict(collaborators).items()}
        self.groups.setdefault(f"{owner.login}-org", {})[owner] = OWNER
        visibility = "private" if private else "public"
        self.projects.append(Project(number, path, folder, visibility, members))
        if files:
            self.add_files(owner, path, files)
        return path

    def fork(self, owner, path):
        made = self.repository(owner, {}, private=False)
        git(self.find(made).folder, "fetch", "-q", self.find(path).folder, "main:main")
        return made

    def find(self, key):
        named = (p for p in self.projects if key.lower() in (str(p.id), p.path.lower()))
        return next(named, None) or next((p for p in self.projects if key in p.former_paths), None)

    def rename(self, path, new):
        project = self.find(path)
        project.former_paths.append(path)
        project.path = new

    def role(self, account, project):
        roles = [project.members.get(account, 0)]
        for group, members in self.groups.items():
            most = OWNER if project.path.startswith(f"{group}/") else project.invited.get(group, 0)
            roles.append(min(members.get(account, 0), most))
        return max(roles)

    def add_files(self, account, repo, files, branch="main", new_branch=None):
        project = self.find(repo)
        with tempfile.TemporaryDirectory() as work:
            git(work, "init", "-q", "--template=")
            if project.commit_of(branch):
                git(work, "pull", "-q", project.folder, branch)
            made = commit(Path(work), files)
            git(work, "push", "-q", project.folder, f"HEAD:refs/heads/{new_branch or branch}")
        self.follow_pushes()
        return made

    def follow_pushes(self):
        """Gives each open merge request whose branch has moved a new version of its diff."""
        with self.lock:
            for project in self.projects:
                for each in project.merge_requests.values():
                    source = self.find(str(each.fields["source_project_id"]))
                    head = source.commit_of(each.fields["source_branch"])
                    if each.fields["state"] == "opened" and head not in (None, each.fields["sha"]):
                        self._add_version(project, source, each, head)

    def _add_version(self, project, source, request, head):
        ref = f"refs/merge-requests/{request.fields['iid']}/head"
        git(project.folder, "fetch", "-q", source.folder, f"+{head}:{ref}")
        start = project.commit_of(request.fields["target_branch"])
        base = git(project.folder, "merge-base", start, head)
        shas = {"base_commit_sha": base, "start_commit_sha": start, "head_commit_sha": head}
        made = {"id": self.new_id(), "created_at": self.now(), "diffs": project.diffs(base, head)}
        request.versions.append(made | shas)
        request.fields["sha"] = head
        self.changed(project, request)

    def merged_result(self, project, fields):
        parents = (project.commit_of(fields["target_branch"]), fields["sha"])
        tree = git(project.folder, "merge-tree", "--write-tree", *parents)
        return git(project.folder, "commit-tree", tree, *(f"-p{each}" for each in parents), "-mM")

    def add_note(self, project, noteable, account, body, **fields):
        note = {"id": self.new_id(), "body": body, "author": user_shown(account), "system": False}
        note |= {"created_at": self.now(), "discussion_id": secrets.token_hex(20)} | fields
        noteable.notes.append(note)
        noteable.touch(self.now())
        if not note["system"]:
            is_hidden = note.get("internal") or noteable.fields.get("confidential")
            payload = {"object_attributes": {"id": note["id"]}, noteable.kind: noteable.fields}
            self.deliver(project, "note", "confidential_note" if is_hidden else "note", payload)
        return note

    def changed(self, project, noteable):
        noteable.fields["updated_at"] = self.now()
        flag = "confidential_issues" if noteable.fields.get("confidential") else f"{noteable.kind}s"
        self.deliver(project, noteable.kind, flag, {"object_attributes": noteable.fields})

    def pipeline(self, path, sha, ref="main", source="push", status="created"):
        project, number = self.find(path), self.new_id()
        made = {"id": number, "iid": len(project.pipelines) + 1, "project_id": project.id}
        made |= {"sha": sha, "ref": ref, "source": source, "status": status}
        project.pipelines.append(made | {"web_url": f"{self.url}/{path}/-/pipelines/{number}"})
        return project.pipelines[-1]

    def job(self, pipeline, name, status, log="", **fields):
        project, number = self.find(str(pipeline["project_id"])), self.new_id()
        job = {"id": number, "name": name, "status": status, "kind": "build", "stage": "test"}
        job |= {"pipeline_id": pipeline["id"], "sha": pipeline["sha"], "allow_failure": False}
        job |= {"web_url": f"{self.url}/{project.path}/-/jobs/{number}"} | fields
        with self.lock:
            project.jobs.append(job)
            self.logs[number] = log
            self.deliver(project, "pipeline", "pipeline", _pipeline_event(project, pipeline))
        return job

    def deliver(self, project, kind, flag, payload):
        """In the background. `deliveries` holds the headers and body of each."""
        whole = payload | {"object_kind": kind, "project": project.shown()}
        body = json.dumps(whole, default=as_json).encode()
        for hook in (each for each in project.hooks if each.get(f"{flag}_events")):
            headers = {"X-Gitlab-Event": f"{kind.replace('_', ' ').title()} Hook"}
            headers |= {"X-Gitlab-Token": hook["token"], "Idempotency-Key": str(uuid.uuid4())}
            headers["Content-Type"] = "application/json"
            self.deliveries.append((headers, body))
            if urlsplit(hook["url"]).hostname == "127.0.0.1":
                self._courier.submit(_post, hook["url"], headers, body)


def _pipeline_event(project, pipeline):
    number = re.match(r"refs/merge-requests/(\d+)/", pipeline["ref"])
    request = number and project.merge_requests.get(int(number[1]))
    return {"object_attributes": pipeline, "merge_request": request and request.fields}


def _post(url, headers, body):
    with suppress(httpx.HTTPError):
        httpx.post(url, headers=headers, content=body, verify=False, trust_env=False, timeout=10)


class _Call:
    """One request to the API."""

    def __init__(self, hub, method, url, token, body):
        self.hub, self.method, self.url, self.token = hub, method, url, token
        self.given, self.headers = dict(parse_qsl(url.query)) | body, {}
        self.kind = "merge_request" if "/merge_requests" in url.path else "issue"

    def answer(self):
        for route in ROUTES:
            found = route.pattern.fullmatch(self.url.path.removeprefix(f"{ROOT}/api/v4"))
            if found and route.method == self.method:
                self.path = {name: unquote(text) for name, text in found.groupdict().items()}
                what = f"{self.method} {self.url.path} with {sorted(self.given)}"
                assert route.required <= set(self.given) <= route.known, what
                try:
                    self._admit(route.role)
                    status = {"POST": 201, "DELETE": 204}.get(self.method, 200)
                    return status, route.answer(self)
                except Refusal as refusal:
                    self.headers = refusal.headers
                    return refusal.status, refusal.body
        raise AssertionError(f"The fake has no {self.method} {self.url.path}")

    def all(self, kind):
        return list(getattr(self.project, f"{kind}s").values())

    def page(self, found):
        size = min(int(self.given.get("per_page", 20)), self.hub.page_size)
        number = int(self.given.get("page", 1))
        if len(found) > number * size:
            following = self.url._replace(query=urlencode(self.given | {"page": number + 1}))
            self.headers["Link"] = f'<{self._absolute(following.geturl())}>; rel="next"'
        return found[(number - 1) * size : number * size]

    def _absolute(self, path):
        return self.hub.url.removesuffix(ROOT) + path

    def _admit(self, needs):
        self.hub.refuse(self)
        if not (account := self.hub.accounts.get(self.token)):
            raise Refusal(401, "401 Unauthorized")
        self.account = account
        if self.method != "GET" and "api" not in self.hub.scopes[account]:
            raise Refusal(403, "insufficient_scope", key="error")
        if key := self.path.get("project_id"):
            self._enter(key, needs)
        if iid := self.path.get("issue_iid") or self.path.get("mr_iid"):
            self.noteable = getattr(self.project, f"{self.kind}s").get(int(iid))
            if not self.noteable:
                raise Refusal(404, "404 Not found")

    def _enter(self, key, needs):
        self.project = project = self.hub.find(key)
        role = project and self.hub.role(self.account, project)
        if not (role or (project and project.visibility == "public")):
            raise Refusal(404, "404 Project Not Found")
        if key in project.former_paths and self.method != "GET":
            said = "405 Method Not Allowed - Non GET methods are not allowed for moved projects"
            raise Refusal(405, said)
        if key in project.former_paths:
            moved = self.url.geturl().replace(key.replace("/", "%2F"), str(project.id))
            raise Refusal(301, "Moved", {"Location": self._absolute(moved)})
        if needs > (role or REPORTER):
            raise Refusal(403, "403 Forbidden")


class _Handler(servers.GitHandler):
    def do_GET(self):
        hub = self.server.hub
        if not self.path.startswith(f"{ROOT}/api/v4/"):
            return self._git(hub)
        sent = self.read_body()
        bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        token = self.headers.get("PRIVATE-TOKEN", bearer)
        call = _Call(hub, self.command, urlsplit(self.path), token, self._fields(sent))
        with hub.lock:
            try:
                status, reply = call.answer()
            except Exception:
                hub.faults.append(traceback.format_exc())
                status, reply = 500, {"message": hub.faults[-1]}
            if isinstance(reply, bytes | None):
                return self.reply(status, {"Content-Type": "text/plain"}, reply or b"")
            body = json.dumps(reply, default=as_json).encode()
        return self.reply(status, call.headers | {"Content-Type": "application/json"}, body)

    do_POST = do_PUT = do_DELETE = do_GET

    def _fields(self, sent):
        kind = self.headers.get("Content-Type", "")
        if not kind.startswith("multipart/form-data"):
            return json.loads(sent or "{}")
        form = email.message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + sent)
        return {p.get_param("name", header="Content-Disposition"): p for p in form.get_payload()}

    def _git(self, hub):
        basic = self.headers.get("Authorization", "").removeprefix("Basic ")
        path, is_git, rest = self.path.removeprefix(f"{ROOT}/").partition(".git/")
        if not is_git:
            return self.reply(404, {})
        account = hub.accounts.get(base64.b64decode(basic).decode().partition(":")[2])
        if not account:
            return self.reply(401, {"WWW-Authenticate": 'Basic realm="GitLab"'})
        project = hub.find(path)
        if not (project and (hub.role(account, project) or project.visibility == "public")):
            return self.reply(404, {})
        if "git-receive-pack" in rest and not self._may_push(hub, account, project):
            return self.reply(403, {})
        self.path = f"/{project.folder.name}/{rest}"
        reply = self._backend()
        hub.follow_pushes()
        return self.pass_on(reply)

    def _may_push(self, hub, account, project):
        invites = {"source_project_id": project.id, "allow_collaboration": True, "state": "opened"}
        targets = [
            target
            for target in hub.projects
            if any(invites.items() <= m.fields.items() for m in target.merge_requests.values())
        ]
        return any(hub.role(account, each) >= DEVELOPER for each in [project, *targets])
