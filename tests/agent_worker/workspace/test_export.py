from contextlib import closing

import pytest

from agent_worker.lib.stop import Stop
from agent_worker.sandbox.backend import Spec
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.protocol import REFERENCES, Command
from agent_worker.workspace.export import export
from agent_worker.workspace.git import GitError
from agent_worker.workspace.mirror import Mirror
from agent_worker.workspace.remote import Remote
from tests.support.git import commit


@pytest.fixture
def mirrored(origin, tmp_path):
    (tmp_path / "private").write_text("The host's own")
    (origin / "link").symlink_to(tmp_path / "private")
    tip = commit(origin, {"a/é b": "text\n", ".gitattributes": "a export-ignore\n"})
    mirror = Mirror(tmp_path / "mirror.git")
    mirror.update(Remote(str(origin), tmp_path / "known_hosts", trusted=True), Stop())
    return mirror, tip


def test_a_container_reads_every_file_and_no_link_is_followed(
    mirrored, container_backend, tmp_path
):
    for _ in range(2):  # As two workers may.
        export(*mirrored, tmp_path / "files", Stop())
    spec = Spec("references", references={f"{REFERENCES}/shop": tmp_path / "files"})
    script = f"cd {REFERENCES}/shop && cat a/* link && ! touch new 2>/dev/null"
    with closing(container_backend.sandbox(spec, Egress())) as sandbox:
        ran = sandbox.run(Command(["sh", "-c", script], 60))
    assert (ran.ok, ran.head.decode()) == (True, f"text\n{tmp_path / 'private'}")


def test_a_commit_that_is_too_large_leaves_no_folder(mirrored, tmp_path, monkeypatch):
    monkeypatch.setattr("agent_worker.workspace.export.MAX_BYTES", 20)
    with pytest.raises(GitError, match="larger than"):
        export(*mirrored, tmp_path / "files", Stop())
    assert not (tmp_path / "files").exists()
