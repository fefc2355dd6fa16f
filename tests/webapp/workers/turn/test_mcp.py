import sys
from dataclasses import replace
from pathlib import Path

import pytest

from agent_worker.rules import Rules
from agent_worker.sandbox.toolchains import Toolchain
from agent_worker.scripted.replies import call, say, shell
from tests.support import ROOT, eventually, free_port, listening
from tests.support.git import commit
from tests.support.servers import running
from tests.support.threads import causes, events, in_background
from webapp.accounts.models import Role
from webapp.pulls.models import fork_branch
from webapp.repos.actions import save_mcp_server
from webapp.repos.models import McpServer
from webapp.threads import actions
from webapp.threads.models import Thread

NOON = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}


def mcp_tools(request):
    return [tool["name"] for tool in request["tools"] if tool["name"].startswith("mcp__")]


@pytest.fixture
def time_server(client, owner, repository, monkeypatch):
    """The real mcp-server-time, from this Python, mounted as a toolchain."""
    python = Toolchain(
        "python", [Path(sys.base_prefix), Path(sys.prefix)], [Path(sys.prefix, "bin")]
    )
    monkeypatch.setattr("webapp.workers.workspace.sandboxes.find_toolchains", lambda home: [python])
    repository.toolchains = ["python"]
    repository.save()
    client.force_login(owner)
    command = "echo a banner; echo $WHERE > /tmp/proof; mcp-server-time --local-timezone UTC"
    form = {"name": "time", "target": command, "values": "WHERE=inside", "call_seconds": 60}
    client.post(f"/repositories/{repository.pk}/mcp/new/", form)


@pytest.fixture
def web_server(owner, repository):
    port = free_port()
    with running(
        [sys.executable, ROOT / "tests/support/mcp_server.py", str(port)],
        lambda: listening(port),
        9,
    ) as process:
        values = {"Authorization": "Bearer mcp-secret-0123456789"}
        url = f"http://127.0.0.1:{port}/mcp"
        save_mcp_server(owner, repository, "web", target=url, values=values, call_seconds=2)
        yield process


def test_a_stdio_server_runs_in_the_sandbox_and_comes_back_with_it(
    time_server, owner, model, start, work
):
    convert = "mcp__time__convert_time"
    kill = "cat /tmp/proof; kill -9 -1; sleep 1"
    model.will(
        [call(convert, **NOON), call(convert), call(convert, **NOON, date="May")],
        [shell(kill)],
        [call(convert, **NOON)],
        [say("Done.")],
    )
    thread = work(start())
    assert mcp_tools(model.requests[0]) == [convert, "mcp__time__get_current_time"]
    converted, wrong, unknown, proof, again = model.outputs()
    assert "T21:00:00+09:00" in converted == again
    assert "source_timezone" in wrong
    assert "no such argument as date" in unknown
    assert "inside" in proof
    assert [event.outcome for event in events(thread, "call_finished")][:2] == ["ok", "failed"]


def test_a_dead_or_silent_server_costs_only_its_own_tools(
    web_server, owner, repository, model, start, work, monkeypatch
):
    config = McpServer.config
    monkeypatch.setattr(McpServer, "config", lambda self: replace(config(self), start_seconds=5))
    for name, target in [
        ("a", "nonesuch"),
        ("b", "sleep 600"),
        ("c", f"http://127.0.0.1:{free_port()}"),
    ]:
        save_mcp_server(owner, repository, name, target=target)

    def dying(request):
        web_server.kill()
        web_server.wait()
        return [call("mcp__web__whoami")]

    model.will([call("mcp__web__hang")], [call("mcp__web__whoami")], dying, [say("Done.")])
    thread = work(start())
    assert thread.status == "completed"
    a, b, c = (notice.text for notice in events(thread, "notice"))
    assert "nonesuch: command not found" in a
    assert "did not start within 5 s" in b
    assert c.startswith("The MCP server c is left out")
    slow, header, dead = model.outputs()
    assert "did not answer within 2 s" in slow
    assert header == "Bearer [secret: Authorization]"
    assert "The server web failed" in dead


def test_a_changed_list_waits_for_the_next_turn_even_across_an_approval(
    web_server, owner, model, start, work, follow_up
):
    model.will([call("mcp__web__grow")], [shell("touch a")], [say("One.")], [say("Two.")])
    thread = start(rules=Rules(policy="untrusted"))
    for _ in range(2):
        thread = work(thread)
        actions.decide(owner, thread, events(thread, "approval")[-1].key, "once")
    thread = follow_up(work(thread))
    assert causes(thread) == ["first", "", "", "tools changed"]
    new, *old = mcp_tools(model.requests[-1])
    assert old == mcp_tools(model.requests[-2])
    assert (new[:24], len(new)) == ("mcp__web__a_new_tool_lon", 64)


def test_a_stop_ends_the_wait_for_a_server(owner, repository, model, start, settings):
    save_mcp_server(owner, repository, "slow", target="touch begun; sleep 600")
    thread = start()
    worker = in_background(thread)
    eventually(lambda: list(settings.CONFIG.home.glob("workspaces/*/work/begun")))
    actions.stop_turn(owner, thread)
    worker.join()
    assert [event.status for event in events(thread, "turn_ended")] == ["cancelled"]
    assert not events(thread, "notice")


def test_a_private_url_needs_an_instance_admin(web_server, member, repository, model, start, work):
    member.memberships.update(role=Role.ADMIN)
    save_mcp_server(member, repository, "web", target=McpServer.objects.get().target)
    model.will([say("Done.")])
    assert "is left out" in events(work(start()), "notice")[0].text
    assert not mcp_tools(model.requests[0])


def test_a_forks_code_gets_no_server_with_variables(owner, repository, origin, model, start, work):
    save_mcp_server(owner, repository, "db", target="touch begun", values={"KEY": "s3cret-value"})
    model.will([shell("ls begun")], [say("Done.")])
    thread = start()
    base = commit(origin, {"theirs": ""})
    Thread.objects.filter(pk=thread.pk).update(branch=fork_branch(base), base_commit=base)
    thread = work(thread)
    assert events(thread, "call_finished")[0].outcome == "failed"
    assert "db is left out, since a fork" in events(thread, "notice")[0].text
