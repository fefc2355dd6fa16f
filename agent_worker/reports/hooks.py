"""Makes the command for a check, with hooks that record whichever test runners it starts.

The hooks arrive through variables, so they work behind make, npm and the like. One that cannot
attach does nothing.
"""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from agent_worker.environment.checks import Check
from agent_worker.lib.stop import Stop
from agent_worker.reports import guest
from agent_worker.sandbox.protocol import STATE, Command, Finished, Sandbox

FOLDER = f"{STATE}/reports"
OUTPUT_BYTES = 8 * 1024**2
"""How much of each end of the output is kept, for the runners whose report is what they print."""
_GUEST_SECONDS = 120

_START_PYTHON = f"""
try:
    with open("{FOLDER}/hooks/python_start.py", "rb") as file:
        names = dict(__name__="treadle_start")
        exec(compile(file.read(), "<python_start>", "exec"), names)
    names["watch"]("{FOLDER}")
except Exception:
    pass
"""
_PYTHON_LINE = f"import sys; exec({_START_PYTHON!r}, dict())\n"
# It then gives way to the module that it hides. Python expects an ImportError if there is none.
_SITECUSTOMIZE = f"""{_PYTHON_LINE}
sys.path[:] = [each for each in sys.path if each != "{FOLDER}/python"]
kept_alive = sys.modules.pop("sitecustomize")
import sitecustomize
"""
_VARIABLES = f"""
export PYTHONPATH=${{PYTHONPATH:+$PYTHONPATH:}}{FOLDER}/python
export NODE_OPTIONS="${{NODE_OPTIONS-}} --require {FOLDER}/hooks/node_start.cjs"
if type -P go >/dev/null; then PATH={FOLDER}/bin:$PATH; fi
"""
_GO = f"""#!python
import sys
sys.path.insert(0, "{FOLDER}/hooks")
import go_hook, run
go_hook.main("{FOLDER}", run.Run.begin)
"""


def hooked_command(sandbox: Sandbox, check: Check, stop: Stop, keep_going: bool = False) -> Command:
    """Prepares the sandbox, and returns the command to run in it before `read_report`."""
    variables = _VARIABLES
    if has_steps(check):
        variables += f"""trap 'printf %s "$BASH_COMMAND" >{FOLDER}/last-step || :' EXIT\n"""
    given = _hooks() | {"variables": variables} | ({"keep-going": ""} if keep_going else {})
    ready = call_guest(sandbox, "prepare", {"files": given, "python_line": _PYTHON_LINE}, stop).ok
    script = f". {FOLDER}/variables; {check.command}" if ready else check.command
    return Command(["bash", "-ec", script], check.seconds, keep=OUTPUT_BYTES)


def has_steps(check: Check) -> bool:
    return "&&" in check.command or ";" in check.command


def call_guest(
    sandbox: Sandbox, action: str, arguments: Mapping[str, object], stop: Stop, keep: int = 4096
) -> Finished:
    argv = ["python3", "-ISc", _hooks()["hooks/files.py"], FOLDER, action]
    stdin = json.dumps(arguments).encode()
    command = Command(argv, _GUEST_SECONDS, stdin=stdin, keep=keep, exempt=True, system=True)
    finished = sandbox.run(command, stop)
    stop.check()
    return finished


@cache
def _hooks() -> dict[str, str]:
    sources = (each for each in files(guest).iterdir() if each.name.endswith((".py", ".cjs")))
    hooks = {f"hooks/{each.name}": each.read_text("utf-8") for each in sources}
    return hooks | {"python/sitecustomize.py": _SITECUSTOMIZE, "bin/go": _GO}
