"""The real processes that the drill runs on."""

import os

from benchmarks.drill.agent import Agent
from tests.support import gitea, servers
from tests.support.install import Install
from tests.support.smtp import Smtp

CONCURRENCY = 16


class Cluster:
    def __init__(self, folder, stack):
        self.postgres = stack.enter_context(servers.postgres_server())
        self.redis = stack.enter_context(servers.redis_server())
        self.gitea = stack.enter_context(gitea.gitea())
        self.agent = Agent(stack)
        self.smtp = stack.enter_context(Smtp())
        for name in list(os.environ):
            if name.startswith(("TREADLE_", "OPENAI_", "ANTHROPIC_", "GEMINI_")):
                del os.environ[name]
        os.environ.update(
            DATABASE_URL=f"{self.postgres.url}/postgres",
            REDIS_URL=self.redis.url,
            TREADLE_SECRET_KEY="a key for every host of the drill",
            TREADLE_SMTP_URL=self.smtp.url,
            TREADLE_SANDBOX="bubblewrap",
            TREADLE_CONCURRENCY=str(CONCURRENCY),
            TREADLE_PRIVATE_HOSTS=self.agent.counter,
        )
        self.install = stack.enter_context(Install(folder))
        del self.install.env["TREADLE_GRACE_SECONDS"]
        self.web = self.install.up("--no-workers")
        # The drill itself acts as one more web process.
        os.environ["TREADLE_HOME"] = str(self.install.home)
        os.environ["DJANGO_SETTINGS_MODULE"] = "webapp.settings"
