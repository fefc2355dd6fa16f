from agent_worker.lib.stop import Stop
from agent_worker.replay import leaks
from agent_worker.sandbox.protocol import Command
from agent_worker.workspace.commits import Commits
from tests.support.evals import ADDS, change, fix_add


def test_moved_code_and_prose_are_no_part_of_the_answer(origin):
    parent = fix_add(origin)
    files = {"calc.py": "", "sums.py": f"{ADDS}LIMIT = 1_000_000\n", "NEWS.md": "Sums have a limit"}
    answer = leaks.answer_of(Commits(origin), parent, change(origin, "Move", files))
    assert {path: each.new for path, each in answer.items()} == {"sums.py": {"LIMIT = 1_000_000"}}


def test_a_later_copy_is_found_in_a_wheel_and_a_namesake_is_none(sandbox):
    answer = {"src/calc.py": leaks.SourceFile({"def add(a, b):", "return a + b"}, {"return a + b"})}

    def is_found_after(script):
        assert sandbox.run(Command(["bash", "-ec", script], 60)).ok
        return leaks.is_in_sandbox(answer, sandbox, Stop())

    assert not is_found_after("git init -q; echo 'return a + b' >calc.py; echo broken >a.zip")
    assert is_found_after(
        "echo 'def add(a, b):' >>calc.py; python3 -m zipfile -c ~/calc.whl calc.py; rm calc.py"
    )
