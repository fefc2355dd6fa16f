from contextlib import closing

import pytest

from agent_worker.lib.stop import Stop
from agent_worker.sandbox.backend import Spec
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.protocol import Command
from tests.support.evals import SEARCH, change
from tests.support.git import commit, git, make_repository
from tests.support.lfs import commit_lfs
from tests.support.submodules import head, pin
from webapp.repos.source import IsolatedSource, Source
from webapp.workers.workspace.backend import home_backend


@pytest.mark.parametrize("kind", ["bubblewrap", "container"])
def test_an_isolated_checkout_has_nothing_that_came_later(kind, request, repository, origin):
    backend = (
        request.getfixturevalue("container_backend") if kind == "container" else home_backend()
    )
    library = make_repository(origin.with_name("library"), {"lib.py": "early"})
    commit_lfs(origin, {"data.bin": b"early"})
    base = pin(origin, "lib", library, head(library))
    git(origin, "tag", "-am", "GIVEAWAY-message", "v1.0")
    git(origin, "branch", "GIVEAWAY-branch")
    commit_lfs(origin, {"data.bin": b"GIVEAWAY-lfs"})
    pin(origin, "lib", library, commit(library, {"lib.py": "GIVEAWAY-submodule"}))
    tip = change(origin, "GIVEAWAY-commit", {"greet.py": "GIVEAWAY-file"})
    git(origin, "tag", "v2.0")

    def seen(source, at, name):
        source.ensure(at, Stop())
        request.addfinalizer(lambda: backend.remove(name))
        with closing(backend.sandbox(Spec(name, source.mirror.objects), Egress(()))) as sandbox:
            assert source.check_out(sandbox, "trunk", at, None, Stop()) == []
            script = f"{SEARCH}git tag; cat data.bin; echo; cat lib/lib.py"
            return sandbox.run(Command(["bash", "-c", script], 60)).head.decode().split()

    places = ("message", "branch", "lfs", "submodule", "commit", "file")
    assert {f"GIVEAWAY-{each}" for each in places} <= set(seen(Source(repository), tip, "whole"))
    with closing(IsolatedSource(repository, "trunk", "test")) as source:
        found = seen(source, base, "isolated")
    assert found == ["searched", "3", "commits", "v1.0", "early", "early"]
