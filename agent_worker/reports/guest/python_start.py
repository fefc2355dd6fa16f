"""Runs as each Python starts, and attaches a hook to a test runner once that is imported.

It needs no option or plugin name, so a Python that it does not reach runs its tests as ever.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing typing would slow every start.
if TYPE_CHECKING:
    from typing import Any

HOOKS = {"_pytest.config": "pytest_hook", "unittest.runner": "unittest_hook", "tox": "tox_hook"}


class Watcher:
    is_treadles = True

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in HOOKS:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        # Other loaders are shared between modules.
        if spec and type(spec.loader).__name__ == "SourceFileLoader":

            def exec_module(module: Any) -> None:
                del spec.loader.exec_module
                spec.loader.exec_module(module)
                try:  # noqa: SIM105
                    self.load(HOOKS[name])["attach"](module, self)
                except Exception:  # A version that the hook does not know gives no report.
                    pass

            spec.loader.exec_module = exec_module
        return spec

    def load(self, name: str) -> dict[str, Any]:
        """Runs a hook under a name in angle brackets, which coverage tools leave out."""
        names: dict[str, Any] = {"__name__": f"treadle_{name}"}
        with open(f"{self.folder}/hooks/{name}.py", "rb") as file:
            exec(compile(file.read(), f"<{name}>", "exec"), names)
        return names

    def begin(self) -> Any:
        """Begins a run, and gives its tests the PYTHONPATH that they would have had."""
        try:
            run = self.load("run")["Run"].begin(self.folder)
        except Exception:
            return None
        ours, listed = f"{self.folder}/python", os.environ.get("PYTHONPATH", "").split(":")
        if listed == [ours]:
            del os.environ["PYTHONPATH"]
        elif ours in listed:
            os.environ["PYTHONPATH"] = ":".join(each for each in listed if each != ours)
        return run


def watch(folder: str) -> None:
    if not any(hasattr(each, "is_treadles") for each in sys.meta_path):
        sys.meta_path.insert(0, Watcher(folder))
