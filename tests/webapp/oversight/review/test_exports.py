import json

from asgiref.sync import async_to_sync
from markdown_it import MarkdownIt

from agent_worker.events import AgentMessage, Approval, WebSearch
from tests.support.accounts import logged
from tests.support.model import API_KEY
from tests.support.review import body, ran, said
from webapp.oversight.actions import add_note
from webapp.threads.actions.erasing import erase_thread

TRICKY = "```\n# Not a heading\n![x](http://a.test/x.png) <script>"


def test_markdown_keeps_text_as_text(recorded, admin, owner):
    denied = Approval(key="1", title="make deploy", decision="denied", decided_by="owner")
    happened = [said(TRICKY), ran("rm -rf src", TRICKY), denied, WebSearch(query="widgets")]
    thread = recorded(*happened, title=TRICKY)
    add_note(owner, thread, TRICKY, 2)
    text = body(admin.get(f"/review/tasks/{thread.pk}/export.md"))
    html = MarkdownIt().render(text)
    assert [html.count(tag) for tag in ("<h1>", "<h2>", "<img", "<script")] == [1, 4, 0, 0]
    fenced = [token.content.rstrip() for token in MarkdownIt().parse(text) if token.type == "fence"]
    assert fenced == [TRICKY, "rm -rf src", TRICKY, "make deploy", "widgets"]
    assert "Flag: Destructive command" in text
    assert [entry.details for entry in logged("task.exported")] == [{"form": "md"}]


def test_json_lines_has_everything_and_then_only_the_receipt(recorded, admin, owner, provider):
    def export():
        text = body(admin.get(f"/review/tasks/{thread.pk}/export.jsonl"))
        return [json.loads(line) for line in text.splitlines()]

    thread = recorded(said("a\u2028b\0"), ran("rm -rf src"))
    add_note(owner, thread, f"It printed {API_KEY}")
    records = export()
    assert [each["record"] for each in records] == ["thread", "event", "event", "flag", "note"]
    assert records[1]["event"]["text"] == "a\u2028b\0"
    assert records[-1]["text"].startswith("It printed ")
    assert API_KEY not in str(records)
    erase_thread(owner, thread)
    [receipt] = export()
    assert (receipt["title"], receipt["flags"]) == ("", ["destructive_command"])
    assert body(admin.get(f"/review/tasks/{thread.pk}/export.md")).startswith("# Erased task")
    assert admin.get(f"/review/tasks/{thread.pk}/export.pdf").status_code == 404


def test_an_export_streams_under_asgi(recorded, async_client, owner):
    thread = recorded(*[AgentMessage(text="word " * 200)] * 450, zdr=True)
    async_client.force_login(owner)

    async def fetch():
        response = await async_client.get(f"/review/tasks/{thread.pk}/export.jsonl")
        assert response.is_async
        return [chunk async for chunk in response.streaming_content]

    chunks = async_to_sync(fetch)()
    assert len(chunks) > 5
    assert b"".join(chunks).count(b"\n") == 451
