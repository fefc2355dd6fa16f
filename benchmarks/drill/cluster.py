"""The real processes that the drill runs on, and their disks."""

import os
import subprocess

from benchmarks.drill.agent import Agent
from tests.support import gitea, servers
from tests.support.install import Install
from tests.support.slack import FakeSlack
from tests.support.smtp import Smtp

CONCURRENCY = 48
DISK_MB = 512
HOSTS = ("one", "two")
SECRET_KEY = "a key for every host of the drill"


class Cluster:
    """Mounts disks in `folder`, so its process must have a mount namespace of its own."""

    def __init__(self, folder, stack):
        self.folder = folder
        folder.chmod(0o711)  # PostgreSQL runs as another user.
        self.storage = _mount(folder / "home/storage", stack)
        self.homes = {name: _mount(folder / name, stack) for name in HOSTS}
        for home in self.homes.values():
            (home / "storage").symlink_to(self.storage)
        self.database_disk = _mount(folder / "postgres", stack)
        settings = ["max_wal_size=64MB", "min_wal_size=32MB", "log_min_messages=warning"]
        log = stack.enter_context((folder / "postgres.log").open("w"))
        self.postgres = stack.enter_context(
            servers.postgres_server(inside=self.database_disk, settings=settings, log=log)
        )
        self.redis = stack.enter_context(servers.redis_server())
        self.gitea = stack.enter_context(gitea.gitea())
        self.agent = Agent(stack)
        self.smtp = stack.enter_context(Smtp())
        self.webhooks = []
        """The id and the body of each message that has reached the receiver."""
        self.receiver = stack.enter_context(servers.http_server(self._receive))
        self.slack = stack.enter_context(FakeSlack())
        for name in list(os.environ):
            if name.startswith(("TREADLE_", "OPENAI_", "ANTHROPIC_", "GEMINI_")):
                del os.environ[name]
        os.environ.update(
            DATABASE_URL=f"{self.postgres.url}/postgres",
            REDIS_URL=self.redis.url,
            TREADLE_SECRET_KEY=SECRET_KEY,
            TREADLE_SMTP_URL=self.smtp.url,
            TREADLE_SLACK_API_URL=self.slack.url,
            TREADLE_SANDBOX="bubblewrap",
            TREADLE_CONCURRENCY=str(CONCURRENCY),
            TREADLE_PRIVATE_HOSTS=f"{self.agent.counter},{self.receiver}",
            TREADLE_LOG_LEVEL="info",
        )
        self.install = stack.enter_context(Install(folder))
        del self.install.env["TREADLE_GRACE_SECONDS"]
        self.web = self.install.up("--no-workers")
        # The drill itself acts as one more web process.
        os.environ["TREADLE_HOME"] = str(self.install.home)
        os.environ["DJANGO_SETTINGS_MODULE"] = "webapp.settings"

    def _receive(self, request):
        self.webhooks.append((request.headers["webhook-id"], request.read_body().decode()))
        return b""


def _mount(folder, stack):
    folder.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", f"-osize={DISK_MB}m", "tmpfs", folder], check=True)
    stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
    return folder
