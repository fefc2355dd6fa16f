"""Reads JUnit XML."""

import re
from collections.abc import Iterator
from itertools import islice
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree
from junitparser import Skipped, TestCase

from agent_worker.reports.builder import UNREADABLE, Builder
from agent_worker.reports.sources import Sources

MAX_TAGS = 1_000_000
"""The tags and attributes in one file, each of which takes far more memory than it has bytes."""
MAX_DEPTH = 50
_TAG = re.compile(rb"""<[^/]|=\s*+["']""")
# The parser copies a namespace into the name of every tag that has it.
_LONG_NAMESPACE = re.compile(rb"""\sxmlns[^=\s]*+\s*+=\s*+("[^"]{200}|'[^']{200})""")
# XML forbids them, but runners copy them from a test's output.
_CONTROLS = re.compile(rb"\x1b\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f]")
# What Maven and Gradle call the test when a class fails before its first one.
_CLASS_SETUP = ("", "initializationError", "classMethod")


def read_junit(data: bytes, builder: Builder, sources: Sources, module: str = "") -> None:
    """Adds the file's tests as `classname::name`, after the `module` folder if there is one."""
    builder.has_results = True
    try:
        for suites, element in _cases(_parse(data), ()):
            _add(element, suites, builder, sources, module)
    except (ParseError, ValueError, LookupError):
        builder.cut_short(UNREADABLE)


def _parse(data: bytes) -> Element:
    plain = _CONTROLS.sub(b"", data)  # Without its zeros, UTF-16 can be searched too.
    if next(islice(_TAG.finditer(plain), MAX_TAGS, None), None) or _LONG_NAMESPACE.search(plain):
        raise ValueError("too large")
    try:
        root = ElementTree.fromstring(data, forbid_dtd=True)
    except ParseError:
        root = ElementTree.fromstring(plain.decode(errors="replace").strip(), forbid_dtd=True)
    if root.tag not in ("testsuites", "testsuite"):
        raise ValueError("not JUnit XML")
    return root


def _cases(
    element: Element, suites: tuple[Element, ...]
) -> Iterator[tuple[tuple[Element, ...], Element]]:
    """Yields each test with the suites around it, which junitparser's own walk does not give."""
    if len(suites) > MAX_DEPTH:
        raise ValueError("too deep")
    if element.tag == "testcase":
        yield suites, element
    elif element.tag in ("testsuites", "testsuite"):
        around = (*suites, element) if element.tag == "testsuite" else suites
        for child in element:
            yield from _cases(child, around)


def _add(
    element: Element, suites: tuple[Element, ...], builder: Builder, sources: Sources, module: str
) -> None:
    case = TestCase.fromelem(element)  # type: ignore[no-untyped-call]
    name, results = case.name or "", case.result
    group = case.classname or " > ".join(each.get("name", "") for each in suites)
    named = (each.get("file") for each in (element, *reversed(suites)))
    file = next(filter(None, named), "")
    file = file or sources.find(group.partition("$")[0].replace(".", "/"), module)
    failure = next((each for each in results if not isinstance(each, Skipped)), None)
    if failure is None:
        skipped = results or element.get("status") in ("notrun", "disabled", "skipped")
        builder.add(f"{module}{group}::{name}", "skipped" if skipped else "passed", file)
        return
    message = failure.message or failure.text or ""
    if failure.type and not message.startswith(failure.type):
        message = f"{failure.type}: {message}"
    if failure.message == "collection failure":  # pytest, which names the module
        builder.add_load_error(name, f"{name}::", file, failure.text or "")
    elif name in _CLASS_SETUP or (name == group and file.endswith(".java")):
        builder.add_load_error(module + group, f"{module}{group}::", file, message)
    else:
        builder.add(f"{module}{group}::{name}", "failed", file, message)
