"""A task's files through the API: read from a checkpoint or a sandbox, and edited."""

import json

import pytest

from agent_worker.scripted.replies import say, shell
from tests.support.api import Api
from tests.support.git import commit
from tests.support.kept import run_in
from tests.support.model import API_KEY
from tests.support.threads import events, meanwhile
from webapp.accounts.models import AuditEntry
from webapp.files import actions
from webapp.threads.actions import change_rules, end_sandbox
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.models import Thread
from webapp.threads.sandboxes import state_of
from webapp.workers.kept.registry import registry


@pytest.fixture
def thread(origin, start, work, look, model):
    commit(origin, {"conf/app.ini": f"key={API_KEY}\r\nport=1\r\n"})
    model.will([shell("echo agent > made")], [say("Done")])
    return work(start())


def diff(thread):
    return Thread.objects.get(pk=thread.pk).patch()


def test_an_edit_is_saved_shown_as_the_persons_and_told(api, thread, member, model, follow_up):
    url = f"tasks/{thread.pk}/file"
    file = api.get(f"{url}?path=conf/app.ini")
    assert API_KEY not in file["text"]

    text = file["text"].replace("key=", "token=").replace("port=1", "port=2")
    api.ok("PUT", url, path=file["path"], text=text, version=file["version"])
    assert f"+token={API_KEY}\r\n+port=2\r\n".encode() in diff(thread)
    second_tab = api.refused("PUT", url, path=file["path"], text="x", version=file["version"])
    assert second_tab.startswith("409 file_changed: conf/app.ini has been changed")
    assert "holds the secret" in api.refused("PUT", url, path="new", text=API_KEY)

    made = api.get(f"{url}?path=made")
    assert api.send("DELETE", f"{url}?path=made&version={made['version']}").status_code == 204
    assert b"made" not in diff(thread)
    edits = [(each.author, each.files) for each in events(thread, "edited")]
    assert edits == [(member.display_name, ["conf/app.ini"]), (member.display_name, ["made"])]
    assert AuditEntry.objects.filter(action__startswith="task.file_", actor=member).count() == 2

    model.will([say("Seen")])
    follow_up(thread)
    assert 'edited these files by hand: [\\"conf/app.ini\\"]' in json.dumps(model.requests[-1])


def test_during_a_turn_the_agents_newer_work_stays_its_own(api, thread, model, follow_up):
    url, answers = f"tasks/{thread.pk}/file", []
    stale = api.get(f"{url}?path=made")

    def edit():
        assert run_in(registry.get(thread.pk), "echo newest > made").ok
        answers.append(api.refused("PUT", url, path="made", text="x", version=stale["version"]))
        answers.append(api.ok("PUT", url, path="mine", text="1\n")["kind"])

    model.will([shell("echo newer > made")], meanwhile(edit, [say("Done")]), [say("Seen")])
    follow_up(thread)
    assert [each[:4] for each in answers] == ["409 ", "text"]
    assert [each.files for each in events(thread, "edited")] == [["mine"]]
    assert {b"+newest", b"+1"} <= set(diff(thread).split())


def test_without_a_sandbox_files_are_read_from_the_checkpoint(
    api, thread, owner, viewer, look, work, monkeypatch
):
    url, reader = f"tasks/{thread.pk}", Api(viewer)
    live = reader.get(f"{url}/file?path=made")
    end_sandbox(owner, thread)
    look()
    assert reader.get(f"{url}/file?path=/workspace/made") == live
    assert reader.get(f"{url}/tree?path=conf/")["entries"][0]["path"] == "conf/app.ini"
    assert reader.get(f"{url}/tree/search?q=AGENT")["lines"][0]["path"] == "made"
    assert "no file nothing" in reader.refused("GET", f"{url}/file?path=nothing")
    assert reader.refused("PUT", f"{url}/file", path="a", text="").startswith("403")
    assert state_of(thread).state == "none"

    monkeypatch.setattr(actions, "OPENING_SECONDS", 0)
    change = {"path": "made", "text": "mine\n", "version": live["version"]}
    assert api.refused("PUT", f"{url}/file", **change).startswith("409 sandbox_opening")
    work(thread)
    assert api.ok("PUT", f"{url}/file", **change)["text"] == "mine\n"
    packages = api.refused("PUT", f"{url}/file", path="node_modules/a.js", text="1")
    assert "only in the sandbox" in packages

    change_rules(owner, thread, mode="read-only")
    assert "may not write" in api.refused("PUT", f"{url}/file", path="b", text="")
    erase_thread(owner, thread)
    assert reader.refused("GET", f"{url}/tree").startswith("410")
