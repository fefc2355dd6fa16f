"""The home of every release opens whole with the current code. See make.py."""

import json
import lzma
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agent_worker.scripted.replies import say, shell
from tests.releases.make import SECRET_KEY, TOKEN
from tests.support.model import API_KEY

HERE = Path(__file__).parent
RELEASES = sorted(path.parent for path in HERE.glob("*/facts.json"))
assert RELEASES


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_kept_home_opens_whole_and_takes_a_follow_up(release, empty_install, model, origin):
    install = empty_install
    facts = json.loads((release / "facts.json").read_text())
    shutil.copytree(release / "storage", install.home / "storage")
    path = install.home / "treadle.sqlite3"
    path.write_bytes(lzma.decompress((release / "treadle.sqlite3.xz").read_bytes()))
    with closing(sqlite3.connect(path)) as database, database:
        # Its servers are gone. This remote lacks the base commit, which must come from storage.
        database.execute("UPDATE repos_repository SET url = ?", [str(origin)])
        database.execute("UPDATE providers_provider SET base_url = ?", [model.url])
    install.env["TREADLE_SECRET_KEY"] = SECRET_KEY

    read = install.manage("shell", "-v0", "-c", (HERE / "read_all.py").read_text())
    assert read.returncode == 0, read.stderr
    assert json.loads(read.stdout) == {
        "api_key": API_KEY,
        "token": TOKEN,
        "secrets": {"KEPT": "a-kept-secret"},
        "search": [facts["follow_up"]],
    }
    listed = {each["thread"]: each for each in install.json("list")}
    assert all(each.items() <= listed[each["thread"]].items() for each in facts["tasks"])

    install.use_model(model)
    model.will([shell("echo three >> notes.txt")], [say("Wrote three.")])
    result = install.json("run", "--thread", facts["follow_up"], "--patch", "out.patch", "Go on")
    assert (result["answer"], result["error"]) == ("Wrote three.", None)
    assert "Write notes" in model.texts("user")
    assert "+one\n+twö\n+three\n" in (install.folder / "out.patch").read_text()
