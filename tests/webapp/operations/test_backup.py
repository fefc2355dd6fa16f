import base64
import fcntl
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from zipfile import ZipFile

import psycopg
import pytest

from agent_worker.errors import TreadleError
from agent_worker.scripted.replies import say, shell
from tests.support.model import API_KEY, Held
from tests.support.threads import in_background, meanwhile
from webapp.accounts.models import Team
from webapp.operations import archive, backup
from webapp.operations.backup import back_up
from webapp.operations.restore import restore
from webapp.oversight.scanning import scan_due
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.models import Checkpoint, Thread


@pytest.fixture
def finish(start, work, model, provider):
    provider.zdr_approved = True
    provider.save()

    def run(word, **options):
        model.will([shell(f"echo {word} > {word}.txt")], [say(f"Wrote {word}.")])
        return work(start(f"Write {word}", **options))

    return run


def unpacked(path):
    with ZipFile(path) as file:
        return b"".join(name.encode() + file.read(name) for name in file.namelist())


def succeed(install, *arguments):
    done = install.run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_work_is_there(install, model, thread):
    model.will([shell("cat kept.txt")], [say("Still there.")])
    assert succeed(install, "run", "--thread", str(thread.pk), "Look").strip() == "Still there."
    assert model.outputs()[-1].endswith("kept\n")


def test_a_restore_keeps_the_work_and_revives_nothing_though_the_database_is_lost(
    install, finish, model, tmp_path
):
    kept, doomed = finish("kept"), finish("doomed")
    secret = finish("secret", zdr=True, rivals=[kept.model])  # Its second attempt is still queued.
    scan_due()
    kept.team.slack_connections.create(since="2020-01-01T00:00Z")
    back_up(tmp_path / "backup.zip", with_key=True)
    assert "Tasks: 2." in succeed(install, "restore", "backup.zip")
    with closing(sqlite3.connect(install.home / "treadle.sqlite3")) as restored:
        assert restored.execute("SELECT since > '2021-01-01' FROM slack_connection").fetchone()[0]
    succeed(install, "erase", str(doomed.pk))
    for path in install.home.glob("treadle.sqlite3*"):
        path.unlink()

    report = succeed(install, "restore", "backup.zip")
    assert "Tasks: 1. Erased since, or with zero data retention: 2." in report
    for gone in (doomed, secret):
        assert not list(install.home.glob(f"storage/threads/{gone.pk}/*"))
    assert_work_is_there(install, model, kept)


def test_a_paused_turn_is_restored_with_its_work_unless_it_has_zdr(
    install, finish, model, tmp_path
):
    Team.objects.update(pause_tokens=1)
    kept = finish("kept")
    model.answers.clear()
    assert (kept.outcome, finish("secret", zdr=True).outcome) == ("paused", "paused")
    back_up(tmp_path / "backup.zip", with_key=True)
    succeed(install, "restore", "backup.zip")
    model.answers[:] = [[say("Done.")]]
    assert succeed(install, "approve", str(kept.pk), "--patch", "out.patch") == "Done.\n"
    assert "+kept" in (install.folder / "out.patch").read_text()
    assert sorted(each["outcome"] for each in install.json("list")) == ["cancelled", "completed"]


def test_a_running_turn_moves_to_postgres_and_goes_round_again(
    team_install, finish, start, model, settings, tmp_path
):
    install, kept = team_install, finish("kept")
    finish("secret", zdr=True)
    scan_due()
    model.will(reply := Held([say("Nearly there")], "there"))
    worker = in_background(running := start("Under way"))
    assert reply.reached.wait(60)
    back_up(tmp_path / "first.zip", with_key=False)
    reply.release.set()
    worker.join()
    (tmp_path / "key").write_text(settings.SECRET_KEY)

    assert "Tasks: 2." in succeed(install, "restore", "first.zip", "--key-file", "key")
    model.will([say("There now.")])
    assert install.json("wait", str(running.pk))["answer"] == "There now."
    with psycopg.connect(install.env["DATABASE_URL"], application_name="treadle 7 elsewhere"):
        assert "in use (treadle 7 elsewhere)" in install.run("rotate-key").stderr
    succeed(install, "rotate-key")
    assert (install.home / "secret_key").read_text() != settings.SECRET_KEY
    succeed(install, "backup", "second.zip")
    assert "Tasks: 2." in succeed(install, "restore", "second.zip", "--replace")
    assert_work_is_there(install, model, kept)


def test_a_home_that_is_in_use_is_not_restored_into(install):
    with (install.home / "workers.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "directory is in use" in install.run("restore", "any.zip", "--replace").stderr


def test_a_backup_holds_no_plain_secret_and_nothing_of_a_zdr_thread(finish, settings, tmp_path):
    kept, secret = finish("kept"), finish("secret", zdr=True)
    made = back_up(tmp_path / "backup.zip", with_key=False)
    data = unpacked(tmp_path / "backup.zip")

    def traces(thread):
        sealed = [thread.wrapped_key, thread.sealed_title, thread.turn.sealed_answer]
        sealed += [thread.events.first().sealed_body, thread.items.first().sealed_json]
        return [base64.b64encode(each) in data for each in sealed] + [
            f"threads/{thread.pk}".encode() in data
        ]

    assert (made.tasks, made.left_out) == (1, 1)
    assert all(traces(kept))
    assert not any(traces(secret))
    assert API_KEY.encode() not in data
    assert settings.SECRET_KEY.encode() not in data
    assert (tmp_path / "backup.zip").stat().st_mode & 0o077 == 0


def before_first(monkeypatch, name, action):
    """From another connection, in the midst of a backup."""
    real, actions = getattr(backup, name), [action]

    def interrupted(*arguments):
        while actions:
            with ThreadPoolExecutor() as pool:
                pool.submit(meanwhile(actions.pop(), None), None).result()
        return real(*arguments)

    monkeypatch.setattr(backup, name, interrupted)


def test_a_thread_erased_during_a_backup_goes_in_without_its_key(
    finish, owner, monkeypatch, tmp_path
):
    thread = finish("doomed")
    before_first(monkeypatch, "_copy_table", lambda: erase_thread(owner, thread))
    made = back_up(tmp_path / "backup.zip", with_key=False)
    assert (made.tasks, made.lost_files) == (0, [])
    assert base64.b64encode(thread.wrapped_key) not in unpacked(tmp_path / "backup.zip")


def test_a_replaced_checkpoint_is_followed_and_a_lost_one_reported(finish, monkeypatch, tmp_path):
    thread = finish("kept")
    thread.turns.update(ended_at=None)

    def replace():
        Checkpoint.objects.update(pack_file=thread.write_file(b"newer", "newer"))
        thread.delete_file(thread.checkpoint.pack_file)

    before_first(monkeypatch, "_copy_file", replace)
    assert back_up(tmp_path / "first.zip", with_key=False).lost_files == []
    with ZipFile(tmp_path / "first.zip") as file:
        assert json.loads(file.read("tables/threads_checkpoint.jsonl"))["pack_file"] == "newer"
        assert f"storage/threads/{thread.pk}/newer" in file.namelist()
    thread.delete_file("newer")
    lost = back_up(tmp_path / "second.zip", with_key=False).lost_files
    assert lost == [f"threads/{thread.pk}/newer"]


def test_a_refused_restore_names_its_cause_and_changes_nothing(start, tmp_path):
    thread, file = start(), tmp_path / "backup.zip"
    back_up(file, with_key=True)
    (tmp_path / "key").write_text("another")
    (tmp_path / "cut.zip").write_bytes(file.read_bytes()[:-100])
    with ZipFile(file) as whole, ZipFile(tmp_path / "newer.zip", "w") as newer:
        manifest = json.loads(whole.read(archive.MANIFEST))
        manifest |= {"version": "9.0", "migrations": [["threads", "0099_later"]]}
        newer.writestr(archive.MANIFEST, json.dumps(manifest))

    with pytest.raises(TreadleError, match="exists already"):
        back_up(file, with_key=False)
    for source, options, words in [
        (file, {"replace": False}, "Pass --replace"),
        (file, {"key_file": tmp_path / "key"}, "another secret key"),
        (tmp_path / "cut.zip", {}, "damaged"),
        (tmp_path / "newer.zip", {}, "Treadle 9.0"),
    ]:
        with pytest.raises(TreadleError, match=words):
            restore(source, **{"replace": True, "key_file": None} | options)
    assert Thread.objects.get().title == thread.title
