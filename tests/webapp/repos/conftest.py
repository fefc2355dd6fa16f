from contextlib import ExitStack
from itertools import count

import pytest

from agent_worker.sandbox.bubblewrap import Bubblewrap
from agent_worker.sandbox.layout import Layout
from agent_worker.sandbox.protocol import Command
from agent_worker.stop import Stop
from agent_worker.workspace.checkpoint import Checkpoint
from agent_worker.workspace.diff import split_patch
from webapp.repos.source import Source


class Checkout(Bubblewrap):
    def __init__(self, folder, repository, saved):
        self.source = Source(repository)
        branch, self.base = self.source.fetch(Stop()).resolve("")
        super().__init__(Layout(folder, self.source.mirror.objects))
        self.notes = " ".join(self.source.check_out(self, branch, self.base, saved, Stop()))

    def bash(self, script):
        finished = self.run(Command(["bash", "-ec", script], 60))
        assert finished.ok, finished.head
        return finished.head.decode()

    def saved(self):
        return Checkpoint.load(self.source.snapshot(self, self.base).dump())

    def patch(self):
        return self.source.patch(self.saved(), self.base)

    def changed(self):
        return {file.path: file.change for file in split_patch(self.patch())}

    def unrecorded(self):
        return " ".join(self.source.unrecorded(self, self.base))


@pytest.fixture
def check_out(tmp_path):
    numbers = count()
    with ExitStack() as stack:
        yield lambda repository, saved=None: stack.enter_context(
            Checkout(tmp_path / f"box{next(numbers)}", repository, saved)
        )


@pytest.fixture
def list_as_private(settings, monkeypatch):
    def list_hosts(*urls):
        hosts = ",".join(url.rpartition("/")[2].rpartition("@")[2] for url in urls)
        monkeypatch.setattr(settings.CONFIG, "private_hosts", hosts)

    return list_hosts
