"""What the scan for secrets reads of a file besides its content."""

import os

from agent_worker.sandbox.guest.setup_outputs import attributes


def test_an_attribute_that_cannot_be_read_hides_no_other(tmp_path, monkeypatch):
    (file := tmp_path / "download").touch()
    os.setxattr(file, "user.url", b"token")
    # The first was removed between the listing and the reading.
    monkeypatch.setattr(os, "listxattr", lambda *_, **__: ["user.gone", "user.url"])
    assert attributes(bytes(file)) == b"user.goneuser.urltoken"
