"""Finds a test's file from the end of its path, which is all that some runners give."""

from collections import defaultdict
from collections.abc import Iterable
from posixpath import basename, splitext

_MOST_OF_ONE_NAME = 200


class Sources:
    def __init__(self, paths: Iterable[str]) -> None:
        self._by_stem: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for path in paths:
            stem = splitext(path)[0]
            self._by_stem[basename(stem)].append((path, f"/{stem}"))

    def find(self, ending: str, below: str = "") -> str:
        """Returns the only file whose path, less its extension, ends so. Otherwise returns ""."""
        same_name = self._by_stem.get(basename(ending), [])
        if len(same_name) > _MOST_OF_ONE_NAME:
            return ""
        end = f"/{ending}"
        found = [path for path, stem in same_name if stem.endswith(end) and path.startswith(below)]
        return found[0] if len(found) == 1 else ""
