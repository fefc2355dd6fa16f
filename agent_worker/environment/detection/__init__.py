"""Works out from a repository's files what it needs to run its tests, with no model."""

from agent_worker.environment.detection.assembly import detect
from agent_worker.environment.detection.files import Files, read_files

__all__ = ["Files", "detect", "read_files"]
