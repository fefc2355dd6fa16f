import pytest
from django.urls import reverse

from tests.support.model import API_KEY
from tests.support.threads import events
from webapp.threads.comments import unsent_comments
from webapp.threads.erasing import erase_thread

LINE = {"path": "a.py", "side": "new", "line": 3, "code": "  x = 1"}


@pytest.fixture
def thread(start):
    return start()


@pytest.fixture
def post(client, member, thread):
    client.force_login(member)
    return lambda name, **data: client.post(reverse(name, args=[thread.pk]), data)


def test_comments_are_their_authors_until_they_go_as_one_message(post, thread, member, owner):
    post("task_comment", **LINE, text="First try")
    post("task_comment", **LINE | {"side": "old", "line": 1}, text=f"Not {API_KEY}")
    post("task_comment", **LINE | {"line": 9}, text="Never mind")
    _, first, last = unsent_comments(member, thread)
    post("task_comment", **LINE, id=first.id, text="Name it")
    assert "2 comments" in post("task_uncomment", id=last.id).text
    assert not unsent_comments(owner, thread)

    post("task_send_comments")
    assert post("task_send_comments").status_code == 422
    assert [each.text for each in events(thread, "user_message")[1:]] == [
        "Address these 2 comments on your changes.\n\n"
        "a.py, removed line 1:\n> x = 1\nNot [secret: API key]\n\n"
        "a.py, line 3:\n> x = 1\nName it"
    ]


def test_a_refused_message_keeps_its_comments(post, thread, member):
    assert post("task_comment", **LINE, text=" ").status_code == 422
    post("task_comment", **LINE, text="Name it")
    thread.model.retired = True
    thread.model.save()
    assert "no longer offered" in post("task_send_comments").text
    assert len(unsent_comments(member, thread)) == 1


def test_comments_are_sealed_and_erased_with_the_task(post, thread, owner, settings):
    post("task_comment", **LINE, text="Name it")
    [file] = settings.CONFIG.home.rglob("comments-*")
    assert b"Name it" not in file.read_bytes()
    erase_thread(owner, thread)
    assert post("task_comment", **LINE, text="Late").status_code == 404
    assert not file.exists()
