"""Stands in for `go`. It runs `go test` with -json, and prints what the flags given would print.

Go names the tests that pass in no other way than to a verbose run.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from glob import escape, glob
from typing import Any

STATUSES = {"pass": "passed", "fail": "failed", "skip": "skipped"}
NOT_A_TEST_RUN = {"c", "n", "h", "help", "list", "bench", "fuzz"}
_NOT_BUILT = re.compile(r"FAIL\s+(\S+) \[(build|setup) failed\]")
_COMPILER_ERROR = re.compile(r"(?m)^(?:\S*/)?([^\s/]+\.go):\d+:\d+: ")
_PROGRESS = ("=== RUN", "=== PAUSE", "=== CONT", "=== NAME")


def main(folder: str, begin: Any) -> None:
    path = ":".join(each for each in os.environ["PATH"].split(":") if each != f"{folder}/bin")
    go, given = shutil.which("go", path=path) or "go", sys.argv[1:]
    # -C and its folder must stay first, before or after `test`.
    moves = re.match(r"(test\0)?(-C\0[^\0]*|-C=[^\0]*)", "\0".join(given))
    move = moves[2].split("\0") if moves else []
    first = given[: len(move) + 1]
    flags = _flags([*os.environ.get("GOFLAGS", "").split(), *given])
    is_test = first in ([*move, "test"], ["test", *move]) and not flags & NOT_A_TEST_RUN
    run = begin(folder) if is_test else None
    if run is None:
        os.execv(go, [go, *given])
    os.environ["PATH"] = path
    recorder = Recorder(run, flags, _modules([go, "list", *move]))
    process = subprocess.Popen([go, *first, "-json", *given[len(first) :]], stdout=subprocess.PIPE)
    for line in process.stdout or ():
        recorder.read(line.decode(errors="replace"))
    code = process.wait()
    recorder.end(code)
    sys.exit(code if code >= 0 else 128 - code)


def _flags(words: list[str]) -> set[str]:
    own = words[: words.index("-args")] if "-args" in words else words
    found = (re.fullmatch(r"--?(?:test\.)?(\w+)(?!=false)(=.*)?", word) for word in own)
    return {each[1] for each in found if each}


def _modules(go_list: list[str]) -> dict[str, str]:
    listed = subprocess.run([*go_list, "-m", "-f", "{{.Path}} {{.Dir}}"], capture_output=True)
    lines = listed.stdout.decode(errors="replace").splitlines()
    return {path: folder for path, _, folder in (line.partition(" ") for line in lines)}


class Package:
    def __init__(self) -> None:
        self.output: list[str] = []
        self.tests: dict[str, list[str]] = {}
        """What each test has printed, until it passes or is skipped."""
        self.running: set[str] = set()
        self.has_tests = False
        self.files: dict[str, str] | None = None


class Recorder:
    def __init__(self, run: Any, flags: set[str], modules: dict[str, str]) -> None:
        self._run, self._flags, self._modules = run, flags, modules
        self._packages: dict[str, Package] = defaultdict(Package)
        self._builds: dict[str, str] = defaultdict(str)
        self._ending, self._failed = "whole", False

    def read(self, line: str) -> None:
        try:
            event = json.loads(line)
            action = event["Action"]
        except (ValueError, KeyError, TypeError):  # Before Go 1.24, a failed build is plain text.
            _print(line)
            if found := _NOT_BUILT.match(line):
                self._not_loaded(found[1], line)
            return
        text = event.get("Output", "")
        if "json" in self._flags:
            _print(line)
        elif "v" in self._flags or action == "build-output":
            _print(text)
        if action == "build-output":
            self._builds[event["ImportPath"]] += text
        elif "Test" in event:
            self._of_test(event["Package"], event["Test"], action, text)
        elif text:
            self._packages[event.get("Package", "")].output.append(text)
        elif action in STATUSES:
            self._finish(event.get("Package", ""), action, event.get("FailedBuild", ""))

    def end(self, code: int) -> None:
        stopped = code and (not self._failed or "failfast" in self._flags or code < 0)
        self._run.end("early" if stopped else self._ending)

    def _of_test(self, name: str, test: str, action: str, text: str) -> None:
        package = self._packages[name]
        lines = package.tests.setdefault(test, [])
        package.has_tests = True
        if action == "run":
            package.running.add(test)
        elif text and not text.startswith(_PROGRESS):
            # Without -v, a test's verdict comes before what it logged.
            lines.insert(0 if text.lstrip().startswith("--- FAIL") else len(lines), text)
        elif action in STATUSES:
            package.running.discard(test)
            self._record(name, test, STATUSES[action])
        if action in ("pass", "skip"):
            del package.tests[test]

    def _record(self, name: str, test: str, status: str) -> None:
        package = self._packages[name]
        if package.files is None:
            package.files = self._test_files(name)
        logged = (each for each in package.tests[test] if not each.lstrip().startswith("--- "))
        message = "".join(logged) if status == "failed" else ""
        file = package.files.get(test.partition("/")[0], "")
        self._run.case(f"{name}::{test}", file, status, message)

    def _finish(self, name: str, action: str, failed_build: str) -> None:
        package = self._packages[name]
        for test in sorted(package.running):  # It crashed, or its own output hid its verdict.
            self._record(name, test, STATUSES[action])
        if action == "fail" and not package.has_tests:
            self._not_loaded(name, self._builds[failed_build] or "".join(package.output))
        elif action == "fail":
            self._failed = True
            if "FAIL\n" not in package.output or not package.tests:  # It did not end as usual.
                self._ending = "early"
        if not self._flags & {"json", "v"}:
            failures = [
                "    " * test.count("/") + line
                for test, lines in package.tests.items()
                for line in lines
            ]
            _print("".join(failures + package.output if action == "fail" else package.output[-1:]))
        del self._packages[name]

    def _not_loaded(self, name: str, message: str) -> None:
        self._failed = True
        folder, blamed = self._folder(name), sorted(set(_COMPILER_ERROR.findall(message)))
        # The package's other tests can then be tried without these files.
        if folder and blamed and all(each.endswith("_test.go") for each in blamed):
            for path in (f"{folder}/{each}" for each in blamed):
                self._run.load_error(path, f"{name}::", path, message)
        else:
            self._run.load_error(name, f"{name}::", "", message)

    def _folder(self, name: str) -> str:
        """Returns a package's folder, or "" if it is in none of the repository's modules."""
        modules = [each for each in self._modules if f"{name}/".startswith(f"{each}/")]
        module = max(modules, key=len, default="")
        return self._modules[module] + name[len(module) :] if module else ""

    def _test_files(self, name: str) -> dict[str, str]:
        """Returns the file of each function in a package's tests."""
        folder, files = self._folder(name), {}
        for path in glob(f"{escape(folder)}/*_test.go") if folder else ():
            with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
                files.update(dict.fromkeys(re.findall(r"(?m)^func (\w+)\(", file.read()), path))
        return files


def _print(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.buffer.flush()
