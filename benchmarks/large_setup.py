"""A setup script that installs as much as a web project's does, and needs no network."""

from pathlib import Path

from tests.support.git import commit

MEGABYTES = 500
# Each folder gets half: 15,000 files of 10 KB in 1,500 folders, and ten libraries of 10 MB.
_SCRIPT = """python3 - <<'END'
import os, pathlib
for root in (pathlib.Path("node_modules"), pathlib.Path.home() / ".venv/lib"):
    for number in range({files}):
        path = root / f"package{{number // 50}}/lib{{number // 10}}/module{{number}}.js"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(10_000))
    for number in range(10):
        (root / f"native{{number}}.so").write_bytes(os.urandom({library_bytes}))
END
"""


def script(scale: float) -> str:
    return _SCRIPT.format(files=round(15_000 * scale), library_bytes=round(10_000_000 * scale))


def ignore_in(project: Path) -> None:
    commit(project, {".gitignore": "node_modules/\n"})
