"""A real Gitea on loopback."""

import base64
import getpass
import itertools
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import httpx

from tests.support import free_port, listening, program
from tests.support.servers import data_folder, running

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "treadle-tests"
"""What `scripts/setup --dev` fills."""
PASSWORD = "test-pass-123"
SCOPES = ("write:repository", "write:issue", "read:user", "read:organization")
"""Those that docs/forges.md asks for."""

_SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {folder}
[server]
DOMAIN = 127.0.0.1
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
MAX_IDLE_CONNS = 10
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
[oauth2]
; For its default it would first search for an RSA key of 4096 bits.
JWT_SIGNING_ALGORITHM = ES256
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[repository]
DISABLE_MIGRATIONS = true
[git.config]
core.hooksPath = {folder}/hooks
[log]
LEVEL = Error
"""

# Gitea's own hooks start its large program three times for each push. These leave out the starts
# in which it would do nothing: `update`, and all of a push that it makes for itself.
_HOOK = """\
#!/bin/sh
[ "$GITEA_INTERNAL_PUSH" = true ] || GOGC=off exec '{binary}' hook -c '{settings}' "${{0##*/}}"
"""


class Account(NamedTuple):
    id: str
    login: str
    token: str


class Gitea:
    """Tests share one, so each name that is asked for gets a number after it."""

    def __init__(self, url, admin_token):
        self.url = url
        self.admin = Account("1", "root", admin_token)
        self._numbers = itertools.count(1)
        self._clients = {}
        self.regular = cache(self.user)
        """The same account for a name each time, for tests that each have their own repository."""

    def api(self, account):
        """A client under /api/v1 that raises on every error."""
        if account not in self._clients:
            self._clients[account] = api_client(f"{self.url}/api/v1", account)
        return self._clients[account]

    def user(self, name, scopes=("all",)):
        login = f"{name}{next(self._numbers)}"
        fields = {"username": login, "email": f"{login}@example.test", "password": PASSWORD}
        api = self.api(self.admin)
        made = api.post("/admin/users", json=fields | {"must_change_password": False}).json()
        asked = {"name": "test", "scopes": list(scopes)}
        token = api.post(f"/users/{login}/tokens", json=asked, auth=(login, PASSWORD)).json()
        return Account(str(made["id"]), login, token["sha1"])

    def repository(self, owner, files, collaborators=(), *, private=True, labels=("treadle",)):
        """Returns its name. `collaborators` maps accounts to "read", "write" or "admin"."""
        api = self.api(owner)
        fields = {"name": f"shop{next(self._numbers)}", "private": private}
        name = api.post("/user/repos", json=fields | {"default_branch": "main"}).json()["full_name"]
        if files:
            self.add_files(owner, name, files)
        for account, permission in dict(collaborators).items():
            api.put(f"/repos/{name}/collaborators/{account.login}", json={"permission": permission})
        for label in labels:
            api.post(f"/repos/{name}/labels", json={"name": label, "color": "#00aabb"})
        return name

    def add_files(self, account, repo, files, **branches):
        """Commits new files, to `branch` or `new_branch` if given. Returns the commit."""
        changes = [
            {"operation": "create", "path": path, "content": base64.b64encode(t.encode()).decode()}
            for path, t in files.items()
        ]
        made = self.api(account).post(f"/repos/{repo}/contents", json={"files": changes} | branches)
        return made.json()["commit"]["sha"]

    def clone_url(self, account, repo):
        """With the account's token in it."""
        return self.url.replace("://", f"://{account.login}:{account.token}@") + f"/{repo}.git"

    def close(self):
        for client in self._clients.values():
            client.close()


def api_client(url, account):
    return httpx.Client(
        base_url=url,
        headers={"Authorization": f"Bearer {account.token}"},
        event_hooks={"response": [_raise_on_error]},
        timeout=60,
        trust_env=False,
        verify=False,  # It speaks plain HTTP, and loading the authorities is slow.
    )


def _raise_on_error(reply):
    assert not reply.is_error, f"{reply.request.url}: {reply.status_code} {reply.read()}"


@contextmanager
def gitea():
    binary = program("gitea", str(CACHE / "gitea/bin/gitea"))
    with data_folder() as folder:
        user, options = getpass.getuser(), {}
        if os.geteuid() == 0:  # Gitea refuses root, and nobody else can enter root's home.
            user = options["user"] = "nobody"
            shutil.chown(folder, user)
            binary = shutil.copy(binary, folder)
        env = {"PATH": os.defpath + ":/usr/local/bin:" + os.environ["PATH"], "HOME": folder}
        options |= {"cwd": folder, "env": env | {"USER": user, "GOGC": "400", "GOMAXPROCS": "1"}}
        settings = Path(folder, "app.ini")
        settings.write_text(_SETTINGS.format(user=user, folder=folder, port=3000))
        shutil.chown(settings, user)
        Path(folder, "hooks").mkdir()
        for name in ("pre-receive", "proc-receive", "post-receive"):
            hook = Path(folder, "hooks", name)
            hook.write_text(_HOOK.format(binary=binary, settings=settings))
            hook.chmod(0o755)

        def run(command):
            argv = [binary, "-c", settings, *command.split()]
            done = subprocess.run(argv, capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        run("migrate")
        said = run(
            f"admin user create --admin --username root --password {PASSWORD} --access-token "
            "--email root@example.test --must-change-password=false"
        )
        token = next(word for word in said.split() if len(word) == 40)
        port = free_port()  # Only now, or another program could take it during the slow steps.
        settings.write_text(_SETTINGS.format(user=user, folder=folder, port=port))
        argv = [binary, "-c", settings, "web"]
        with running(argv, lambda: listening(port), signal.SIGKILL, **options):
            server = Gitea(f"http://127.0.0.1:{port}", token)
            try:
                yield server
            finally:
                server.close()
