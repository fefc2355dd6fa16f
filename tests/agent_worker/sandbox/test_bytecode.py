import subprocess
import sys

import pytest

from agent_worker.sandbox.bytecode import LOADER, loader_input

MODULES = {"words": "GREETING = 'Grüße ✓'", "greeter": "from words import GREETING"}


@pytest.mark.parametrize(
    "python",
    ["compile = None", "sys.implementation.cache_tag = 'cpython-38'; marshal.loads = None"],
    ids=["one like ours compiles nothing", "another leaves our bytecode alone"],
)
def test_modules_are_loaded_by_any_python(python):
    argv = [sys.executable, "-ISc", f"import marshal, sys; {python}\n{LOADER}"]
    given = loader_input(MODULES, "print(ascii(module.GREETING))")
    assert subprocess.check_output(argv, input=given).decode() == f"{'Grüße ✓'!a}\n"
