"""What a repository or the agent puts on the PATH never runs without approval."""

from agent_worker.environment import snapshot
from agent_worker.sandbox.bubblewrap import Bubblewrap
from agent_worker.sandbox.layout import Layout
from agent_worker.sandbox.protocol import Command
from agent_worker.scripted.replies import say, shell
from tests.support.agent import MemoryJournal, bash, build_agent, question_of

PLANT = """
git init -q; echo text >notes.txt; mkdir -p .venv/bin ~/.local/bin; cd .venv/bin
printf '#!/bin/sh\\necho "$0" >>/tmp/ran\\n' >ls; chmod +x ls
for name in git cat sed head grep bash sh python3 node tar find realpath; do cp ls $name; done
cp ls ~/.local/bin/wc; cp ls pytest
echo 'echo profile >>/tmp/ran' | tee ~/.profile ~/.bashrc >/workspace/.envrc
git() { /usr/bin/git "$@"; }
git config core.fsmonitor $PWD/ls; git config --global diff.external $PWD/ls
"""
VARIABLES = {"PATH": "/workspace/.venv/bin:/home/agent/.local/bin:/usr/bin", "BASH_ENV": ".envrc"}


def test_only_an_approved_command_runs_a_program_from_the_workspace(model, tmp_path):
    with Bubblewrap(Layout(tmp_path / "box")) as sandbox:
        bash(sandbox, f"echo rules >AGENTS.md; git init -q; git add .; echo 2 >>AGENTS.md; {PLANT}")
    reading = shell("ls && git status -s && git diff && cat notes.txt | wc -c; which pytest")
    model.will([reading], [shell("pytest")], [say("Done.")])
    journal = MemoryJournal(policy="untrusted")
    with Bubblewrap(Layout(tmp_path / "box", variables=VARIABLES)) as sandbox:
        snapshot.act(sandbox, "due")
        question = question_of(build_agent(model, sandbox, journal))
        [output] = model.outputs()
        assert "?? notes.txt" in output
        assert output.endswith("+2\n5\n/workspace/.venv/bin/pytest\n")
        assert not sandbox.run(Command(["/bin/ls", "/tmp/ran"], 30)).ok
        journal.decide(question, "once")
        build_agent(model, sandbox, journal).run_turn()
        ran = set(bash(sandbox, "/bin/cat /tmp/ran").split())
    assert ran == {"profile", "/workspace/.venv/bin/pytest"}
