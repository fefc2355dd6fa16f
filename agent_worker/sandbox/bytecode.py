"""Hands a Python in the sandbox its code, compiled once on the host and not by each sandbox."""

import json
import marshal
import sys
from collections.abc import Mapping
from functools import cache

# All final releases of one Python version share their bytecode. Any other compiles the source.
# Collecting garbage would be a tenth of a short program's time.
LOADER = """
import gc, marshal, sys
gc.disable()
kind, modules, main = marshal.load(sys.stdin.buffer)
fits = kind == (sys.implementation.cache_tag, sys.version_info[3])
for name, source, code in modules:
    module = sys.modules[name] = type(sys)(name)
    exec(marshal.loads(code) if fits else compile(source, name, "exec"), vars(module))
del modules, source, code
exec(main)
"""


def loader_input(sources: Mapping[str, str], main: str) -> bytes:
    """Returns what has LOADER import these modules in order, and then run `main`.

    That finds the last of them in `module`, and the others in `sys.modules`.
    """
    kind = (sys.implementation.cache_tag, sys.version_info.releaselevel)
    modules = [(name, source, _compiled(source, name)) for name, source in sources.items()]
    return marshal.dumps((kind, modules, main), 2)  # Any Python 3 reads this version.


def call_input(sources: Mapping[str, str], request: object) -> bytes:
    """Returns what has LOADER call the last module's `main` with a JSON request, and then exit."""
    call = f"module.main(json.loads({json.dumps(request)!a}))"
    # Ending in good order would only take time.
    return loader_input(sources, f"import json, os; {call}; sys.stdout.flush(); os._exit(0)")


@cache
def _compiled(source: str, name: str) -> bytes:
    return marshal.dumps(compile(source, name, "exec", dont_inherit=True, optimize=0))
