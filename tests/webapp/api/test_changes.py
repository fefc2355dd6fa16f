import pytest

from agent_worker.scripted.replies import say, shell
from tests.support.api import Api


@pytest.fixture
def path(start, work, follow_up, model):
    """Of a task with two turns."""
    model.will([shell("echo 'print(1)' > greet.py")], [say("One")])
    model.will([shell("echo 2 > b")], [say("Two")])
    return f"tasks/{follow_up(work(start())).pk}"


def test_each_turn_has_its_changes_and_its_steps(api, path):
    first, second = api.get(f"{path}/turns")["items"]
    assert (first["outcome"], second["last_event"]) == ("completed", api.get(path)["last_event"])
    assert [each["path"] for each in api.get(f"{path}/changes")["files"]] == ["b", "greet.py"]
    (file,) = api.get(f"{path}/changes?turn={second['id']}")["files"]
    assert (file["path"], file["change"], file["hunks"]) == ("b", "added", "@@ -0,0 +1 @@\n+2\n")
    assert api.refused("GET", f"{path}/changes?turn={second['id'] + 1}").startswith("404")

    steps = api.get(f"{path}/steps")["items"]
    assert [each["turn_id"] for each in steps] == [first["id"]] * 2 + [second["id"]] * 2
    assert sum(each["input_tokens"] for each in steps) == api.get(path)["usage"]["input_tokens"]


def test_comments_quote_their_lines_and_go_as_one_follow_up(api, admin, path, model, settled):
    comments = f"{path}/comments"
    add = {"path": "greet.py", "line": 1}
    old = api.send("POST", comments, add | {"side": "old", "text": "Keep this"}).json()
    dropped = api.send("POST", comments, add | {"text": "Never mind"}).json()
    assert (old["code"], dropped["code"]) == ('print("hello")', "print(1)")
    assert "no new line 2" in api.send("POST", comments, add | {"line": 2, "text": "?"}).text
    assert api.send("DELETE", f"{comments}/{dropped['id']}").status_code == 204
    assert (api.get(comments)["items"], Api(admin).get(comments)["items"]) == ([old], [])

    model.will([say("Kept")])
    settled(api.post(f"{path}/send-comments"))
    assert model.texts("user")[-1].endswith('removed line 1:\n> print("hello")\nKeep this')
    assert "no comment" in api.refused("POST", f"{path}/send-comments")
