"""Works out from a repository's files what it needs to run its tests, with no model."""

from agent_worker.environment.definition import Definition
from agent_worker.environment.detection.files import Files, read_files
from agent_worker.environment.suggestions import suggest

__all__ = ["Files", "detect", "read_files"]


def detect(files: Files) -> Definition:
    setup, checks = suggest(files)
    return Definition(setup_script="\n".join(setup), checks="\n".join(checks))
