"""A fake GitHub Enterprise on loopback, with real git behind it and the helpers of `Gitea`.

Every REST request and reply is checked against GitHub's published description. What breaks it
lands in `faults`.
"""

import base64
import hashlib
import hmac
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
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import httpx
import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support import github_apps, github_spec, servers
from tests.support.git import commit, git
from tests.support.gitea import Account, api_client
from tests.support.github_api import ROUTES, add_event
from tests.support.github_state import Refusal, Repository

_RIGHTS = ["none", "read", "write", "admin"]
_EVENTS = "issues issue_comment pull_request pull_request_review pull_request_review_comment"

_PERMISSIONS = dict.fromkeys(["metadata", "checks", "actions"], "read")
_WRITTEN = ["contents", "issues", "pull_requests", "statuses", "workflows"]
_PERMISSIONS |= dict.fromkeys(_WRITTEN, "write")


@cache
def key_pair(name="app"):
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.PrivateFormat.TraditionalOpenSSL
    pem = key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    return pem.decode(), key.public_key()


@dataclass
class App:
    id: str
    key: str
    account: Account
    events: list = field(default_factory=lambda: [*_EVENTS.split(), "check_run", "status"])
    hook: dict | None = field(default_factory=dict)
    """None while it is not active."""
    permissions: dict = field(default_factory=lambda: dict(_PERMISSIONS))
    manifest: dict | None = None
    installations: dict = field(default_factory=dict)
    token_life: timedelta = timedelta(hours=1)
    issued: list = field(default_factory=list)


class FakeGitHub(ExitStack):
    def __init__(self, root):
        super().__init__()
        github_spec.description()
        self.root, self.page_size = Path(root), 100
        self.accounts, self.tokens, self.repos, self.apps, self.logs = [], {}, {}, {}, {}
        self.faults, self.requests, self.deliveries, self.log_requests = [], [], [], []
        self.refusals = []
        """Each answers one of the next requests."""
        self.withheld = set()
        """The routes for which no token has the permission."""
        self.codes, self.signing_keys = {}, {}
        self.scopes = "repo, workflow"
        """Those of every classic token."""
        self.signs = True
        """False for an Enterprise Server on which web commit signing is off."""
        self.new_id = itertools.count(101).__next__
        self.lock = threading.RLock()
        self._clients = {}
        self._courier = self.enter_context(ThreadPoolExecutor(1))
        self.log_store = "http://" + self.enter_context(servers.http_server(self._serve_log))
        server = self.enter_context(servers.HttpServer(_Handler))
        server.hub, server.root = self, self.root
        self.url = f"http://127.0.0.1:{server.server_port}"

    def api(self, account):
        if account not in self._clients:
            self._clients[account] = self.enter_context(api_client(f"{self.url}/api/v3", account))
        return self._clients[account]

    def user(self, name, *, fine_grained=False):
        token = ("github_pat_" if fine_grained else "ghp_") + secrets.token_hex(18)
        account = Account(str(self.new_id()), name, token)
        self.accounts.append(account)
        self.tokens[token] = (account, None)
        return account

    def app(self, slug="treadle"):
        made = App(str(self.new_id()), key_pair()[0], self.user(f"{slug}[bot]"))
        self.apps[made.id] = made
        return made

    def install(self, app, repo):
        owner = repo.partition("/")[0]
        self.repos[repo].installation = app.installations.setdefault(owner, self.new_id())
        self.repos[repo].rights[app.account.login] = "write"

    def repository(self, owner, files, collaborators=(), *, private=True):
        number = self.new_id()
        name, folder = f"{owner.login}/shop{number}", self.root / f"{number}.git"
        folder.mkdir(parents=True)
        git(folder, "init", "-q", "--bare", "--initial-branch=main", "--template=")
        git(folder, "config", "http.receivepack", "true")
        rights = {each.login: right for each, right in dict(collaborators).items()}
        self.repos[name] = Repository(number, name, folder, private, rights)
        rights[owner.login] = "admin"
        if files:
            self.add_files(owner, name, files)
        return name

    def fork(self, account, repo):
        made = self.repos[self.repository(account, {}, private=False)]
        git(made.folder, "fetch", "-q", self.repos[repo].folder, "main:main")
        self.repos[repo].forks[account.login] = made
        return made.name

    def may_push(self, token, repo):
        """Counts a maintainer of a repository to which this fork has opened its branch."""
        pulls = [(r, i) for r in self.repos.values() for i in r.issues.values() if i.fork is repo]
        bases = [base for base, issue in pulls if issue.pull["maintainer_can_modify"]]
        return any(self.right(token, each) >= _RIGHTS.index("write") for each in [repo, *bases])

    def add_files(self, account, repo, files, branch="main", new_branch=None):
        folder = self.repos[repo].folder
        with tempfile.TemporaryDirectory() as work:
            git(work, "init", "-q", "--template=")
            if self.repos[repo].commit_of(branch):
                git(work, "pull", "-q", folder, branch)
            made = commit(Path(work), files)
            git(work, "push", "-q", folder, f"HEAD:refs/heads/{new_branch or branch}")
        for issue in self.repos[repo].issues.values():
            if issue.pull and issue.pull["head"]["ref"] == (new_branch or branch):
                issue.touch()
                pushed = {"action": "synchronize", "pull_request": issue.fields}
                self.deliver(self.repos[repo], "pull_request", pushed)
        return made

    def clone_url(self, account, repo):
        return self.url.replace("://", f"://x:{account.token}@") + f"/{repo}.git"

    def rename(self, repo, name):
        moved = self.repos[name] = self.repos.pop(repo)
        moved.name = name
        moved.former_names.append(repo)

    def set_job(self, repo, sha, name, conclusion, log=None, run=1, workflow=1):
        """A job of GitHub Actions. Its conclusion is "success", "failure" or, until then, None."""
        number = self.new_id()
        job = {"id": number, "name": name, "head_sha": sha, "conclusion": conclusion}
        job |= {"run_id": run, "check_suite": {"id": 9000 + run}}
        job["status"] = "completed" if conclusion else "in_progress"
        job["html_url"] = f"{self.url}/{repo}/actions/runs/{run}/job/{number}"
        with self.lock:
            self.repos[repo].jobs[sha, (run, name)] = job
            self.repos[repo].workflows[run] = workflow
            if log is not None:
                self.logs[str(number)] = log.encode()
            self.deliver(self.repos[repo], "check_run", {"check_run": job})

    def deliver(self, repo, event, payload):
        """In the background. `deliveries` holds the URL, headers and body of each."""
        hooks = [each["config"] for each in repo.hooks if event in each["events"]]
        for app in self.apps.values():
            if app.hook and event in app.events and repo.installation in app.installations.values():
                hooks.append(app.hook)
        body = json.dumps(payload | {"repository": repo.shown()}).encode()
        for hook in hooks:
            digest = hmac.new(hook["secret"].encode(), body, hashlib.sha256).hexdigest()
            headers = {"X-GitHub-Event": event, "X-GitHub-Delivery": str(uuid.uuid4())}
            headers["X-Hub-Signature-256"] = f"sha256={digest}"
            headers["Content-Type"] = "application/json"
            self.deliveries.append((hook["url"], headers, body))
            if urlsplit(hook["url"]).hostname in ("127.0.0.1", "localhost"):
                self._courier.submit(_post, hook["url"], headers, body)

    def find(self, name):
        named = (r for r in self.repos.values() if name.lower() == r.name.lower())
        return next(named, None) or next(
            (r for r in self.repos.values() if name in r.former_names), None
        )

    def right(self, token, repo):
        account, installation = self.tokens[token]
        if installation and installation != repo.installation:
            return _RIGHTS.index("none")
        return _RIGHTS.index(repo.right(account.login))

    def _serve_log(self, handler):
        self.log_requests.append(dict(handler.headers))
        return self.logs[handler.path[1:]]


def _post(url, headers, body):
    with suppress(httpx.HTTPError):  # GitHub does not try again.
        httpx.post(url, headers=headers, content=body, verify=False, trust_env=False, timeout=10)


class _Call:
    """One request to the API."""

    def __init__(self, hub, method, url, token, body):
        self.hub, self.method, self.url, self.token, self.body = hub, method, url, token, body
        self.query, self.headers = dict(parse_qsl(url.query)), {}

    def answer(self):
        if self.url.path == "/api/graphql":
            return self._graphql()
        for method, pattern, template, status, needs, function in ROUTES:
            if method == self.method and (found := pattern.fullmatch(self.url.path[7:])):
                self.path = {name: unquote(text) for name, text in found.groupdict().items()}
                operation = github_spec.Operation(method, template)
                operation.check_request(self.query, self.body)
                try:
                    self._admit(needs)
                    if template in self.hub.withheld:
                        raise Refusal(403, "Resource not accessible by personal access token")
                    return status, operation.reply(status, function(self))
                except Refusal as refusal:
                    self.headers = refusal.headers
                    return refusal.status, operation.reply(refusal.status, refusal.body)
        raise AssertionError(f"The fake has no {self.method} {self.url.path}")

    def page(self, found):
        size = min(int(self.query.get("per_page", 30)), self.hub.page_size)
        number = int(self.query.get("page", 1))
        if len(found) > number * size:
            query = urlencode(self.query | {"page": number + 1})
            self.headers["Link"] = f'<{self.hub.url}{self.url.path}?{query}>; rel="next"'
        return found[(number - 1) * size : number * size]

    def announce(self, event, action):
        self.issue.touch()
        subject = "pull_request" if event.startswith("pull_request") else "issue"
        self.hub.deliver(self.repo, event, {"action": action, subject: self.issue.fields})

    def _admit(self, needs):
        if self.hub.refusals:
            raise self.hub.refusals.pop(0)
        if needs == "nothing":
            assert not self.token
        elif needs == "app":
            self.app = self._signed_app()
        elif self.token in self.hub.tokens:
            self.account, self.installation = self.hub.tokens[self.token]
        else:
            raise Refusal(401, "Bad credentials")
        if "repo" in self.path:
            self._enter(f"{self.path['owner']}/{self.path['repo']}", needs)
        if number := self.path.get("issue_number") or self.path.get("pull_number"):
            self.issue = self.repo.issues.get(int(number))
            if not self.issue or ("pull_number" in self.path and not self.issue.pull):
                raise Refusal(404, "Not Found")

    def _enter(self, name, needs):
        self.repo = self.hub.find(name)
        if not self.repo or (needs != "app" and not self.hub.right(self.token, self.repo)):
            raise Refusal(404, "Not Found")
        if name in self.repo.former_names:
            moved = self.hub.url + self.url.geturl().replace(name, self.repo.name, 1)
            raise Refusal(301 if self.method == "GET" else 307, "Moved", {"Location": moved})
        if needs != "app" and self.hub.right(self.token, self.repo) < _RIGHTS.index(needs):
            raise Refusal(404 if needs == "admin" else 403, "Not Found")

    def _signed_app(self):
        try:
            claims = jwt.decode(self.token, key_pair()[1], ["RS256"], {"require": ["iat", "exp"]})
            assert claims["exp"] - claims["iat"] <= 600, "GitHub takes no token that lasts so long"
            return self.hub.apps[claims["iss"]]
        except (jwt.PyJWTError, KeyError):
            raise Refusal(401, "A JSON web token could not be decoded") from None

    def _graphql(self):
        """The description does not cover GraphQL."""
        asked = r"(convertPullRequestToDraft|markPullRequestReadyForReview)\(input: \{pullRequestId"
        mutation = re.search(asked, self.body["query"])[1]
        draft, wanted = mutation.startswith("convert"), self.body["variables"]["id"]
        pulls = [(r, i) for r in self.hub.repos.values() for i in r.issues.values() if i.pull]
        self.repo, self.issue = next((r, i) for r, i in pulls if i.pull["node_id"] == wanted)
        assert self.hub.right(self.token, self.repo) >= _RIGHTS.index("write")
        if draft and not self.repo.has_drafts:
            return 200, {"data": {mutation: None}, "errors": [{"message": "No permission"}]}
        self.issue.pull["draft"] = draft
        self.account = self.hub.tokens[self.token][0]
        add_event(self, "convert_to_draft" if draft else "ready_for_review")
        self.announce("pull_request", "converted_to_draft" if draft else "ready_for_review")
        return 200, {"data": {mutation: {"pullRequest": {"isDraft": draft}}}}


class _Handler(servers.GitHandler):
    def do_GET(self):
        hub = self.server.hub
        if not self.path.startswith("/api/"):
            is_page = re.search(r"/(apps|installations)/new", self.path)
            return self._page(hub) if is_page else self._git(hub)
        sent = self.read_body()
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        call = _Call(hub, self.command, urlsplit(self.path), token, json.loads(sent or "null"))
        with hub.lock:
            try:
                status, reply = call.answer()
            except Exception:
                hub.faults.append(traceback.format_exc())
                status, reply = 500, {"message": hub.faults[-1]}
            body = b"" if reply is None else json.dumps(reply).encode()
            if (self.command, status) == ("GET", 200):
                call.headers["ETag"] = f'W/"{hashlib.sha256(body).hexdigest()}"'
                if self.headers.get("If-None-Match") == call.headers["ETag"]:
                    status, body = 304, b""
            hub.requests.append((self.command, call.url.path.removeprefix("/api/v3"), status))
        return self.reply(status, call.headers | {"Content-Type": "application/json"}, body)

    do_POST = do_PATCH = do_PUT = do_DELETE = do_GET

    def _page(self, hub):
        """Answers as if the person had confirmed the page."""
        form = self.read_body().decode()
        if self.command == "POST":
            return self.reply(302, {"Location": github_apps.register(hub, self.path, form)})
        return self.reply(302, {"Location": github_apps.install_everywhere(hub, self.path)})

    def _git(self, hub):
        basic = self.headers.get("Authorization", "").removeprefix("Basic ")
        token = base64.b64decode(basic).decode().partition(":")[2]
        _, owner, name, rest = [*self.path.split("/", 3), "", ""][:4]
        repo = hub.find(f"{owner}/{name.removesuffix('.git')}")
        if token not in hub.tokens:
            return self.reply(401, {"WWW-Authenticate": 'Basic realm="GitHub"'})
        if not (repo and hub.right(token, repo)):
            return self.reply(404, {})
        if "git-receive-pack" in rest and not hub.may_push(token, repo):
            return self.reply(403, {})
        self.path = f"/{repo.folder.name}/{rest}"
        return self.pass_on(self._backend())
