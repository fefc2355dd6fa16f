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
ROWS_ABOUT_AN_ISSUE = """
INSERT INTO forges_connection (id, team_id, kind, url, guarded, token, app_id, hook_name,
    hook_secret, account_id, account_login, is_personal, handle, unlinked_run_as_bot)
SELECT 1, team_id, 'gitea', '', 0, '', '', hex(zeroblob(16)), '', '', '', 0, '', 0
FROM repos_repository;
INSERT INTO pulls_delivery (id, connection_id, repository_id, number, key, event, since,
    received_at, repeats, outcome, busy_until, attempts, problem)
SELECT 1, 1, id, 5, 'k', 'poll', datetime(), datetime(), 0, '', datetime(), 0, ''
FROM repos_repository;
INSERT INTO pulls_trigger (delivery_id, repository_id, number, key, kind, person_id, login, email,
    created_at, outcome, awaits_link)
SELECT 1, id, 5, 'opened', 'mention', '', '', '', datetime(), '', 0 FROM repos_repository;
INSERT INTO pulls_statuscomment (repository_id, number, refusal, comment_id, written, busy_until,
    attempts, problem)
SELECT id, 5, '', '9', '', datetime(), 0, '' FROM repos_repository;
"""
SAME_TRIGGER = """
INSERT INTO pulls_trigger (sign, delivery_id, repository_id, number, key, kind, person_id, login,
    email, created_at, outcome, awaits_link)
SELECT ?, 1, id, 5, 'opened', 'mention', '', '', '', datetime(), '', 0 FROM repos_repository
"""
FORK_AND_READ = """
import json
from webapp.threads.actions.forking import fork_thread
from webapp.threads.diffs import changes
Repository.objects.update(url={origin!r})
Provider.objects.update(base_url={model!r})
thread = Thread.objects.get(pk={pk!r})
fork = fork_thread(thread.created_by, thread, thread.turn.last_event)
[file] = changes.shown(changes.whole(fork).diffs)
whole = [changes.one_file(fork, None, file.id).diff.body.decode()]
of_turn = [each.added for each in changes.of_turn(fork, fork.turn_id).diffs]
print(json.dumps([str(fork.pk), whole, of_turn]))
"""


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
        database.execute(
            "INSERT INTO repos_mcpserver (repository_id, name, target, trusted, `values`, "
            "call_seconds) SELECT id, 'old', 'true --key=plain-key', 0, '', 1 FROM repos_repository"
        )
        database.executescript(ROWS_ABOUT_AN_ISSUE)
        database.execute("UPDATE threads_thread SET is_trial = 1 WHERE erased_at IS NOT NULL")
    install.env["TREADLE_SECRET_KEY"] = SECRET_KEY

    read = install.manage("shell", "-v0", "-c", (HERE / "read_all.py").read_text())
    assert read.returncode == 0, read.stderr
    assert json.loads(read.stdout) == {
        "api_key": API_KEY,
        "token": TOKEN,
        "secrets": {"KEPT": "a-kept-secret"},
        "mcp": ["true --key=plain-key"],
        "search": [facts["follow_up"]],
    }
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert b"plain-key" not in path.read_bytes()
        database.execute("DELETE FROM repos_mcpserver")
        for table in ("delivery", "trigger", "statuscomment"):
            keys = database.execute(f"SELECT sign, number FROM pulls_{table}").fetchall()
            assert keys == [("#", 5)]
        database.execute(SAME_TRIGGER, ["!"])
        with pytest.raises(sqlite3.IntegrityError):
            database.execute(SAME_TRIGGER, ["#"])
    listed = {each["thread"]: each for each in install.json("list")}
    assert all(each.items() <= listed[each["thread"]].items() for each in facts["tasks"])

    install.use_model(model)
    model.will([shell("echo three >> notes.txt")], [say("Wrote three.")])
    result = install.json("run", "--thread", facts["follow_up"], "--patch", "out.patch", "Go on")
    assert (result["answer"], result["error"]) == ("Wrote three.", None)
    assert "Write notes" in model.texts("user")
    assert "+one\n+twö\n+three\n" in (install.folder / "out.patch").read_text()


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_kept_backup_restores_with_its_checkpoints(release, either_install, model, origin):
    """That release made the backup, from its kept home."""
    install, facts = either_install, json.loads((release / "facts.json").read_text())
    install.env["TREADLE_SECRET_KEY"] = SECRET_KEY
    restored = install.run("restore", str(HERE / "backups" / f"{release.name}.zip"))
    assert restored.returncode == 0, restored.stderr
    script = FORK_AND_READ.format(origin=str(origin), model=model.url, pk=facts["follow_up"])
    read = install.manage("shell", "-v0", "-c", script)
    assert read.returncode == 0, read.stderr
    fork, whole, of_turn = json.loads(read.stdout)
    assert (whole, of_turn) == (["@@ -0,0 +1,2 @@\n+one\n+twö\n"], [1])

    install.use_model(model)
    model.will([shell("echo three >> notes.txt")], [say("Wrote three.")])
    assert install.json("run", "--thread", fork, "--patch", "out.patch", "Go on")["error"] is None
    assert "+one\n+twö\n+three\n" in (install.folder / "out.patch").read_text()
