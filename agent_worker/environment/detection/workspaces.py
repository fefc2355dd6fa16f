"""Matches folders against the patterns that list a workspace's members."""

from fnmatch import fnmatchcase

from agent_worker.environment.detection.commands import within
from agent_worker.environment.detection.project import is_inside

MAX_PATTERNS = 100


def members(root: str, patterns: list[str], folders: list[str]) -> list[str]:
    """Lists the folders that match. A pattern that begins with `!` leaves folders out."""
    patterns = [each for each in patterns[:MAX_PATTERNS] if len(each) < 200]
    wanted = [within("", each) for each in patterns if not each.startswith("!")]
    unwanted = [within("", each[1:]) for each in patterns if each.startswith("!")]
    inside = {each: each[len(root) :].lstrip("/") for each in folders if is_inside(each, root)}
    return [f for f, path in inside.items() if _any(path, wanted) and not _any(path, unwanted)]


def _any(path: str, patterns: list[str]) -> bool:
    # fnmatch lets * cross folders, which only ** may do.
    deep_enough = (each for each in patterns if "**" in each or each.count("/") == path.count("/"))
    return any(fnmatchcase(path, each.replace("**/", "*")) for each in deep_enough)
