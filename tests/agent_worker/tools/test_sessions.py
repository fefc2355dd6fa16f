import base64
import re

import pytest

from agent_worker.lib.masking import Masker
from agent_worker.lib.stop import Reason, Stop
from agent_worker.rules import Rules
from agent_worker.scripted.replies import call, shell
from agent_worker.tools import ToolContext
from agent_worker.tools.sessions import ExecCommand, WriteStdin
from tests.support.model import PNG


def session(use, command):
    text = use(call("exec_command", cmd=command, yield_time_ms=100)).for_model()
    return int(re.search(r"running with session ID (\d+)", text)[1]), text


def until(use, number, wanted, chars="", seen=""):
    for _ in range(300):
        if wanted in seen:
            return seen
        seen += use(
            call("write_stdin", session_id=number, chars=chars, yield_time_ms=100)
        ).for_model()
        chars = ""
    pytest.fail(seen)


def test_a_quick_command_returns_its_exit_code_from_a_terminal(use):
    result = use(call("exec_command", cmd="test -t 0 && echo terminal; exit 4"))
    assert (result.exit_code, result.output) == (4, "terminal\n")


def test_an_interactive_program_keeps_its_state(use):
    number, _ = session(use, "python3 -q")
    until(use, number, "42", "x = 6\nx * 7\n")
    until(use, number, "exited with code 0", "\x04")
    assert "no session" in use(call("write_stdin", session_id=number)).output


def test_a_server_answers_other_calls_and_ends_on_ctrl_c(use):
    number, seen = session(use, "python3 -m http.server -b 127.0.0.1 8123")
    until(use, number, "Serving", seen=seen)
    fetch = "import urllib.request as u; print(u.urlopen('http://localhost:8123').status)"
    assert use(call("shell", command=["python3", "-c", fetch])).output == "200\n"
    assert "GET /" in until(use, number, "exited", "\x03")


def test_a_stop_ends_the_session_that_the_agent_waits_for_and_no_other(use, sandbox):
    server, _ = session(use, "cat")
    context = ToolContext(sandbox, Masker(), Stop())
    command = ExecCommand(cmd="echo $$; sleep 600", yield_time_ms=60_000)
    result = command.run(context, lambda _: context.stop.request(Reason.CANCELLED))
    assert (result.outcome, context.sessions) == ("interrupted", {})
    assert use(shell(f"kill -0 {int(result.output)}")).exit_code == 1
    until(use, server, "alive", "alive\n")


def test_an_earlier_session_is_no_way_around_approvals(sandbox):
    context = ToolContext(sandbox, Masker(), Stop())
    ExecCommand(cmd="cat", yield_time_ms=1).run(context, str)
    context.follow(Rules(policy="untrusted"))
    ExecCommand(cmd="cat", yield_time_ms=1).run(context, str)
    earlier, allowed = context.sessions

    def is_refused(number, chars):
        typing = WriteStdin(session_id=number, chars=chars, yield_time_ms=1)
        return "Nothing was typed" in typing.run(context, str).output

    assert is_refused(earlier, "rm -r .\n")
    assert not is_refused(allowed, "hello\n")
    assert not is_refused(earlier, "")
    assert not is_refused(earlier, "\x03")


def test_a_flood_is_cut_each_time_and_the_session_goes_on(use):
    number, _ = session(use, "yes")
    until(use, number, "cut from the middle")
    assert "exited with code 130" in until(use, number, "exited", "\x03")


def test_a_secret_split_between_two_polls_is_masked(use):
    number, seen = session(use, "stty -echo; printf 'ready sk-live-01'; read; echo 23456789")
    seen = until(use, number, "ready", seen=seen) + until(use, number, "exited", "\n")
    assert "[secret: key]" in seen
    assert "sk-live" not in seen


def test_a_session_of_a_sandbox_that_has_ended_says_so(use, sandbox):
    number, _ = session(use, "cat")
    sandbox.close()
    assert "processes have ended" in use(call("write_stdin", session_id=number, chars="x")).output


def test_view_image_takes_images_and_nothing_else(use):
    use(shell(f"base64 -d <<< {base64.b64encode(PNG).decode()} > a.png; echo text > b.png"))
    assert use(call("view_image", path="a.png")).images == [PNG]
    for path, words in [("b.png", "is not a PNG"), ("c.png", "No such"), ("/dev/zero", "larger")]:
        assert words in use(call("view_image", path=path)).output
