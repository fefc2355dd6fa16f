"""Turns a call of a program in `guest` into one line of Bash."""

import json
from functools import cache
from importlib.resources import files

from agent_worker.environment import guest
from agent_worker.sandbox.protocol import CACHE

TOOLS = f"{CACHE}/tools"
"""Where a setup installs. Tasks mount it read-only, so nothing is copied for each of them."""
# The system's, not one that a setup has put first.
PYTHON = '"$(PATH=/usr/local/bin:/usr/bin:/bin:$PATH command -v python3)" -IS'


def program(name: str, function: str, **arguments: object) -> str:
    """Returns the source of a Python program that calls a guest's function, quoted for Bash."""
    source = f"""import json, sys
name = "{guest.__name__}.toolbox"
sys.modules[name] = type(sys)(name)
exec({_source("toolbox")!a}, vars(sys.modules[name]))
exec({_source(name)!a})
{function}(**json.loads({json.dumps(arguments)!a}))
"""
    escaped = source.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n")
    return f"$'{escaped}'"


def installing(name: str, **arguments: object) -> str:
    """Returns Bash that calls a guest's `set_up`, and takes the PATH that it prints."""
    source = program(name, "set_up", tools=TOOLS, channel=conda_forge(), **arguments)
    return f"_treadle_found=$({PYTHON} -c {source}) || exit; export PATH=$_treadle_found; "


@cache
def conda_forge() -> str:
    """Returns the address of conda-forge, which a mirror's replaces in the sandbox."""
    from rattler import Channel  # Slow to import, and most processes never need it.

    return Channel("conda-forge").base_url.rstrip("/")


@cache
def _source(name: str) -> str:
    return (files(guest) / f"{name}.py").read_text("utf-8")
