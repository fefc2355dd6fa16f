"""Records pytest's results. With xdist the controller records, since its workers are nested."""

from __future__ import annotations

from contextlib import suppress
from os.path import dirname, isdir, normpath
from typing import Any

_ABORTED = (2, 3, 4)
"""The exit codes for an interruption, an internal error and a wrong command line."""


def attach(module: Any, watcher: Any) -> None:
    prepare = module._prepareconfig

    def prepare_and_record(*arguments: Any, **options: Any) -> Any:
        run = watcher.begin()
        if run is None:
            return prepare(*arguments, **options)
        try:
            config = prepare(*arguments, **options)
        except BaseException as error:
            if type(error).__name__ == "ConftestImportFailure":
                path = str(getattr(error, "path", ""))
                run.load_error(path, f"{dirname(path)}/", path, str(error))
            run.end("early" if isinstance(error, Exception) else "idle")
            raise
        with suppress(Exception):
            config.pluginmanager.register(Recorder(run, config), "treadle-results")
        return config

    module._prepareconfig = prepare_and_record


class Recorder:
    def __init__(self, run: Any, config: Any) -> None:
        self._run, self._config = run, config
        self._root = str(getattr(config, "rootpath", None) or config.rootdir)
        self._reports: dict[str, list[Any]] = {}
        self._finished: set[str] = set()
        self._ending = "idle"
        config.add_cleanup(lambda: run.end(self._ending))
        if run.keep_going:
            config.option.continue_on_collection_errors, config.option.maxfail = True, 0

    def pytest_sessionstart(self) -> None:
        if not self._config.option.collectonly:
            self._ending = "early"

    def pytest_collectreport(self, report: Any) -> None:
        with suppress(Exception):
            name, file = self._locate(report.nodeid)
            if report.failed and isdir(file):
                self._run.load_error(name, f"{file}/", "", _message(report))
            elif report.failed:
                prefix = f"{dirname(file)}/" if file.endswith("/__init__.py") else f"{name}::"
                self._run.load_error(name, prefix, file, _message(report))
            elif report.skipped:
                self._run.case(name, file, "skipped")

    def pytest_runtest_logreport(self, report: Any) -> None:
        with suppress(Exception):
            if report.outcome == "rerun":  # Only the last try counts.
                self._reports.pop(report.nodeid, None)
                return
            self._reports.setdefault(report.nodeid, []).append(report)
            if report.when == "teardown":
                self._finish(report.nodeid)

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        with suppress(Exception):
            for node, reports in list(self._reports.items()):
                if any(each.failed for each in reports):  # It took its xdist worker with it.
                    self._finish(node)
            if self._finished:
                all_ran = len(self._finished) >= session.testscollected
            else:
                nothing_to_run = not (session.testscollected or session.shouldfail)
                all_ran = nothing_to_run and exitstatus not in _ABORTED
            if all_ran and self._ending == "early":
                self._ending = "whole"

    def _finish(self, node: str) -> None:
        reports = self._reports.pop(node)
        failed = [each for each in reports if each.failed]
        if not failed and reports[0].when == "teardown":  # The end of a try that is repeated.
            return
        self._finished.add(node)
        own = [each for each in reports if not _is_subtest(each)]
        if failed:
            subtests = [each.head_line for each in failed if _is_subtest(each)]
            self._run.case(*self._locate(node), "failed", _message(failed[0]), subtests=subtests)
        elif any(each.when == "call" and each.passed for each in own):
            self._run.case(*self._locate(node), "passed")
        else:
            self._run.case(*self._locate(node), "skipped")

    def _locate(self, node: str) -> tuple[str, str]:
        """Returns the node's id with a full path in it, and that path."""
        path, separator, name = node.partition("::")
        file = normpath(f"{self._root}/{path}")
        return file + separator + name, file


def _is_subtest(report: Any) -> bool:
    return type(report).__name__.lower() == "subtestreport"


def _message(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash and getattr(report, "when", "collect") != "collect":
        return str(crash.message)
    text = str(report.longrepr)
    return "\n".join(line[1:].strip() for line in text.split("\n") if line[:2] == "E ") or text
