"""Reads from a change's files what it does to the tests, and makes the trees to run them on."""

import re
from collections import Counter
from functools import cache, cached_property

from agent_worker.proof.definitions import Definitions
from agent_worker.proof.paths import is_test_file
from agent_worker.workspace.blobs import read_small_blobs
from agent_worker.workspace.commits import Commits, Entry
from agent_worker.workspace.trees import Tree

MAX_FILE_BYTES = 1024**2
MAX_FILES_READ = 1000
_ABSENT, _SUBMODULE = "000000", "160000"


class Change:
    """The difference between a `base` commit, which is empty if there is none, and a tree."""

    def __init__(self, git: Commits, base: str, tree: str) -> None:
        self._git, self._base, self.tree = git, base, tree
        self._files = Tree(git.folder, tree)
        self._definitions = cache(lambda blob: Definitions(self._texts.get(blob, "")))
        self._only_gains_lines = cache(self._gains_lines)

    @cached_property
    def base_tree(self) -> str:
        return self._git.tree_of(self._base)

    @cached_property
    def paths(self) -> list[str]:
        return list(self._new)

    @cached_property
    def tests(self) -> list[str]:
        """Lists the test files that it adds, edits or deletes."""
        return [path for path, new in self._new.items() if is_test_file(path) and not _is_pin(new)]

    @cached_property
    def _new(self) -> dict[str, Entry]:
        return self._git.differences(self.base_tree, self.tree)

    @cached_property
    def _old(self) -> dict[str, Entry]:
        return self._git.differences(self.tree, self.base_tree)

    @property
    def has_only_tests(self) -> bool:
        return self.tests == self.paths

    @property
    def alters_test_files(self) -> bool:
        return not all(self.adds(path) for path in self.tests)

    @cached_property
    def touches_fixtures(self) -> bool:
        """Says whether an existing test file differs in more than its tests and imports."""
        return self.rewrites_fixtures or any(old != new for old, new in self._around_tests)

    @cached_property
    def rewrites_fixtures(self) -> bool:
        """Says whether it edits a snapshot or helper file, or changes a line between tests."""
        existing = (path for path in self.tests if not self.adds(path))
        if not all(self._definitions(self._old[path].blob) for path in existing):
            return True
        return any(old - new for old, new in self._around_tests)

    @cached_property
    def _around_tests(self) -> list[tuple[Counter[str], Counter[str]]]:
        """Returns the lines outside the tests of each edited test file, before and after."""

        def lines(entry: Entry) -> Counter[str]:
            return self._definitions(entry.blob).other_lines()

        edited = (path for path in self.tests if not (self.adds(path) or self.deletes(path)))
        return [(lines(self._old[path]), lines(self._new[path])) for path in edited]

    def adds(self, path: str) -> bool:
        return path in self._old and self._old[path].mode == _ABSENT

    def deletes(self, path: str) -> bool:
        return path in self._new and self._new[path].mode == _ABSENT

    def changes_submodule_of(self, path: str) -> bool:
        return any(path.startswith(f"{each}/") for each in self._submodules)

    @cached_property
    def _submodules(self) -> list[str]:
        return [path for path, entry in self._new.items() if _is_pin(entry)]

    def tests_laid_over(self, tree: str, without: frozenset[str] = frozenset()) -> str:
        """Returns another tree with the change's test files, apart from those in `without`."""
        laid = {path: self._new[path] for path in self.tests if path not in without}
        return self._git.replacing(tree, laid) if laid else tree

    def without_its_tests(self) -> str:
        """Returns the change's tree with the base's test files."""
        kept = {path: self._old[path] for path in self.tests}
        return self._git.replacing(self.tree, kept) if kept else self.tree

    def text_of(self, path: str) -> str:
        """Returns a file as the change has it, or "" if it has none."""
        return self._files.text(re.escape(path))

    def file_of(self, test_id: str) -> str:
        """Finds the changed file that defines a test whose runner names none, or returns ""."""
        if not self._all_definitions.texts_of(test_id):
            return ""
        found = [
            path
            for path in self._files_with_tests
            if self._before(path, test_id) or self._after(path, test_id)
        ]
        # Two packages can each have a test of this name.
        return max(found, key=lambda path: _likeness(path, test_id), default="")

    def defines(self, test_id: str, path: str) -> bool:
        """Says whether the files show that the change brought this test."""
        if path not in self._new or self.adds(path):
            return self.adds(path)
        return bool(self._after(path, test_id)) and not self._before(path, test_id)

    def edit_of(self, test_id: str, path: str) -> str:
        """Says how an existing test was edited, or returns "" if it was not."""
        if path not in self._new or self.adds(path):
            return ""
        if before := self._before(path, test_id):
            return "" if before <= self._after(path, test_id) else "edited"
        return "" if self._only_gains_lines(path) else "its file was edited"

    def _before(self, path: str, test_id: str) -> set[str]:
        return self._definitions(self._old[path].blob).texts_of(test_id.removeprefix(path))

    def _after(self, path: str, test_id: str) -> set[str]:
        return self._definitions(self._new[path].blob).texts_of(test_id.removeprefix(path))

    def _gains_lines(self, path: str) -> bool:
        old, new = (self._texts.get(side[path].blob) for side in (self._old, self._new))
        if old is None or new is None:
            return False
        return Counter(old.splitlines()) <= Counter(new.splitlines())

    @cached_property
    def _all_definitions(self) -> Definitions:
        """Spares a search of each file for the many tests that are in none of them."""
        sides = (side[path] for path in self._files_with_tests for side in (self._old, self._new))
        return Definitions("\n".join(self._texts.get(each.blob, "") for each in sides))

    @cached_property
    def _files_with_tests(self) -> list[str]:
        def has_tests(path: str) -> bool:
            return any(self._definitions(side[path].blob) for side in (self._old, self._new))

        return list(filter(has_tests, self.paths))

    @cached_property
    def _texts(self) -> dict[str, str]:
        paths = list(dict.fromkeys([*self.tests, *self.paths]))[:MAX_FILES_READ]
        entries = (side[path] for path in paths for side in (self._old, self._new))
        blobs = [each.blob for each in entries if each.mode not in (_ABSENT, _SUBMODULE)]
        found = read_small_blobs(self._git.folder, blobs, MAX_FILE_BYTES)
        return {blob: content.decode(errors="replace") for blob, content in found}


def _is_pin(entry: Entry) -> bool:
    return entry.mode == _SUBMODULE


def _likeness(path: str, test_id: str) -> int:
    return sum(part in test_id for part in path.rpartition(".")[0].split("/"))
