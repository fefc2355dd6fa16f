import re

from agent_worker.environment import scripts
from agent_worker.lib.stop import Stop
from agent_worker.prompt.instructions import base_instructions
from agent_worker.prompt.programs import describe_programs
from agent_worker.prompt.project import read_project
from agent_worker.scripted.replies import say
from agent_worker.tools import Toolset
from tests.support.agent import MemoryJournal, bash, build_agent


def test_the_model_is_told_of_the_programs_that_are_installed(model, sandbox):
    bash(sandbox, "mkdir -p ~/.local/bin; cp /bin/true ~/.local/bin/elixir")
    model.will([say("Done.")])
    build_agent(model, sandbox, MemoryJournal()).run_turn()
    told = re.search("<programs>On the PATH, among others: (.*?)\\. ", "".join(model.texts("user")))
    version = bash(sandbox, "python3 -V").split()[1]
    assert {f"python3 {version}", "elixir"} <= set(told[1].split(", "))


def test_a_version_is_that_of_the_program_which_a_task_really_gets(sandbox):
    script = """
    mkdir -p ~/.venv/bin ~/.local/bin; cd ~/.local/bin
    fake() { printf '#!/bin/sh\\n%s\\n' "$2" >"$1"; chmod +x "$1"; }
    fake node 'echo v22.3.0'
    fake pytest 'echo "Warning: version 1.0 of a plugin"; echo pytest 8.4.1'
    fake java 'echo openjdk version \\"21.0.2\\" 2024-01-16 >&2'
    fake ruby 'echo 3.1 is not installed; exit 1'
    fake go 'echo go version go1.22.1 linux/amd64'
    fake bun 'echo 1.1.0'
    """
    bash(sandbox, scripts.recording_path(script))
    scripts.recorded_path(sandbox, [], Stop())
    bash(sandbox, "touch -d tomorrow ~/.local/bin/go; cp /bin/true ~/.venv/bin/bun")
    wanted = {"node": "22.3.0", "pytest": "8.4.1", "java": "21.0.2"}
    unknown = {"ruby": "", "go": "", "bun": ""}
    assert read_project(sandbox, "").programs.items() >= (wanted | unknown).items()


def test_rg_is_named_as_missing_and_not_recommended():
    present, missing = describe_programs({"python3": "", "go": "", "</programs>": ""}).split(". ")
    assert present == "On the PATH, among others: python3, go"
    assert " rg," in missing
    assert not any(re.search(r"\brg\b", base_instructions(each)) for each in Toolset)
