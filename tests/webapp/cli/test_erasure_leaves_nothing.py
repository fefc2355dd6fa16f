"""A marker in a thread's prompt, output and files is nowhere once the thread is erased."""

import os
import pty
import sqlite3
import subprocess
import uuid
from contextlib import closing

from agent_worker.scripted.replies import Refusal, say, shell
from tests.support import eventually
from tests.support.install import BIN
from tests.support.traces import dump, files, places, query


def test_a_marker_is_nowhere_after_erasing(install, model, origin):
    """On SQLite. `operations/test_marker.py` has PostgreSQL, Redis and S3."""
    word = f"marker{uuid.uuid4().hex}"
    marker = word.encode()
    (install.folder / "tmp").mkdir()
    install.env["TMPDIR"] = str(install.folder / "tmp")
    install.up()
    install.use_model(model)
    install.env["TREADLE_PROVIDER_ZDR"] = "1"
    plant = f"echo {word} | tee {word}.txt ignored.log ~/note; git add -A; git commit -m {word}"
    model.will([shell(plant)], [say(f"Wrote {word}.")], Refusal(403, f"Cannot do {word}"))
    task = install.json("run", "--repo", str(origin), "--zdr", f"Write {word}")["thread"]
    assert word in install.json("run", "--thread", task, f"Again, {word}")["error"]
    assert word in model.outputs()[0]
    [(key,)] = query(install, "SELECT wrapped_key FROM threads_thread")
    # The search finds what is there, and even now the marker is only in the workspace.
    found = places(files(install.folder), marker)
    assert found
    assert all("workspaces" in path.parts for path in found)
    assert places(dump(install), key)

    receipt = install.run("erase", task)
    assert receipt.returncode == 0, receipt.stderr
    assert task in receipt.stdout
    assert word not in receipt.stdout + receipt.stderr
    eventually(lambda: not list(install.folder.glob("*/workspaces/*")))
    eventually(lambda: query(install, "SELECT 1 FROM threads_thread WHERE swept"))

    assert not list(install.home.glob("storage/threads/*"))
    for secret in (marker, key):
        assert not places(files(install.folder), secret)
        assert not places(dump(install), secret)
    [listed] = install.json("list")
    assert (listed["answer"], listed["error"]) == (None, "The task has been erased.")
    assert listed["usage"]["input_tokens"]


def test_a_home_without_a_server_asks_and_catches_up(install, model, origin):
    def erase_on_a_terminal(task, answer):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        argv = [BIN / "treadle", "erase", task]
        done = subprocess.run(argv, env=install.env, stdin=terminal, capture_output=True, text=True)
        os.close(keyboard)
        os.close(terminal)
        return done

    install.use_model(model)
    install.env["TREADLE_PROVIDER_ZDR"] = "true"
    model.will([shell("touch new")], [say("Done.")])
    task = install.json("run", "--repo", str(origin), "--zdr", "Do it")["thread"]

    declined = erase_on_a_terminal(task, b"n\n")
    assert (declined.returncode, "Erase “Do it” for good?" in declined.stderr) == (1, True)
    assert list(install.home.glob("workspaces/*"))

    with closing(sqlite3.connect(install.home / "treadle.sqlite3")) as database, database:
        database.execute("UPDATE threads_thread SET active_at='2020-01-01', warned_at='2020-01-07'")
    waited = install.run("wait", task, "--patch", "out.patch")
    assert (waited.returncode, "has been erased" in waited.stderr) == (1, True)
    assert not (install.folder / "out.patch").exists()
    assert not list(install.home.glob("workspaces/*"))
