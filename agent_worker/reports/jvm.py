"""Reads the reports of Maven and Gradle, and from their output what those reports leave out."""

import re
from collections.abc import Sequence

from agent_worker.reports.builder import STOPPED_EARLY, Builder
from agent_worker.reports.junit import read_junit
from agent_worker.reports.sources import Sources

_MODULE = re.compile(r"(.*/)?(?:target|build)/")
_NOT_COMPILED = re.compile(
    r"^(?:\[ERROR\] |e: (?:file://)?)?/workspace/(?P<file>(?P<module>\S{1,200}/)?src/(?P<set>\w+)/"
    r"(?:java|kotlin)/(?P<path>\S{1,200})\.(?:java|kt)):(?!\d+: warning) ?(?P<message>.*)",
    re.MULTILINE,
)
_BUILD_FAILED = re.compile(r"^(\[\w+\] )?BUILD FAIL|^\[ERROR\] Failed to execute", re.MULTILINE)
_LEFT_OUT = re.compile(
    r"^\[INFO\] .* SKIPPED$|The forked VM terminated|There was a timeout"  # Maven
    r"|Gradle Test Executor \d+' finished with non-zero|Test process encountered an unexpected"
    r"|^> Task \S*:\w*[tT]est UP-TO-DATE|--fail-fast|skipAfterFailureCount",
    re.MULTILINE,
)
_SUBPROJECT_FAILED = re.compile(r"^> Task :\S+:\w+ FAILED|task ':\S+:\w+'\.$", re.MULTILINE)


def read_jvm(
    reports: Sequence[tuple[str, bytes]],
    command: str,
    output: str,
    builder: Builder,
    sources: Sources,
) -> None:
    for path, data in reports:
        module = _MODULE.match(path)
        read_junit(data, builder, sources, (module[1] or "") if module else "")
    errors = list(_NOT_COMPILED.finditer(output)) if _BUILD_FAILED.search(output) else []
    for error in errors:
        # A source that is not a test takes the tests of its module with it.
        name = error["path"].replace("/", ".") + "::" if "test" in error["set"].lower() else ""
        prefix = (error["module"] or "") + name
        builder.add_load_error(error["file"], prefix, error["file"], error["message"])
    gave_up = _SUBPROJECT_FAILED.search(output) and "--continue" not in command
    if errors or (reports and (gave_up or _LEFT_OUT.search(f"{command}\n{output}"))):
        builder.cut_short(STOPPED_EARLY)
