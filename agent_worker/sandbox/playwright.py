"""Where a sandbox finds the programs that Playwright needs."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

NODE = "/opt/treadle/lib/node"
CHROME_FOLDER = "/opt/google/chrome"
# The programs themselves, lightest first. What is on the PATH may only start a snap, which cannot
# run in a sandbox.
CHROMIUMS = (
    "/usr/lib/chromium/chromium-headless-shell",
    "/usr/lib64/chromium-browser/headless_shell",
    "/usr/lib/chromium/chromium",
    "/usr/lib64/chromium-browser/chromium-browser",
    f"{CHROME_FOLDER}/chrome",
)


@cache
def driver_folder() -> Path:
    """Returns where the Python package keeps Playwright itself and a Node.js to run it."""
    spec = find_spec("playwright")
    return Path(spec.origin if spec and spec.origin else "/nowhere").parent / "driver"


def host_mounts() -> dict[str, Path]:
    """Returns what a bubblewrap sandbox needs of the host for a browser. With none, nothing."""
    if not any(Path(each).exists() for each in CHROMIUMS):
        return {}
    wanted = {NODE: driver_folder() / "node", CHROME_FOLDER: Path(CHROME_FOLDER)}
    return {inside: source for inside, source in wanted.items() if source.exists()}
