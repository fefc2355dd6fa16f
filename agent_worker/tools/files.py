"""`read_file`, `write_file` and `edit_file`: the tools that most models but OpenAI's know."""

from posixpath import join
from typing import Annotated, Self

from pydantic import AfterValidator, AliasChoices, Field, model_validator

from agent_worker.sandbox.protocol import WORKSPACE, Command
from agent_worker.tools.base import Result, ShowOutput, Tool, ToolContext
from agent_worker.tools.editing import Edit
from agent_worker.tools.output import bounded, readable

DEFAULT_LINES = 2000
_STRING = {"type": "string"}


def _one_line(path: str) -> str:
    # A line break would let a path pass for part of the patch that a user is asked to approve.
    if not path.strip() or any(character < " " for character in path):
        raise ValueError("give the file's path, on one line")
    return path


FilePath = Annotated[
    str, AfterValidator(_one_line), Field(validation_alias=AliasChoices("path", "file_path"))
]


def _shown(path: str) -> str:
    return path.removeprefix(f"{WORKSPACE}/").removeprefix("./")


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _patch(lines: list[str]) -> str:
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


class ReadFile(Tool):
    name = "read_file"
    description = "Returns the text of a file."
    properties = {
        "path": _STRING,
        "offset": {"type": "integer", "description": "The first line to read. Default: 1."},
        "limit": {"type": "integer", "description": f"How many lines. Default: {DEFAULT_LINES}."},
    }
    parallel = True

    path: FilePath
    offset: int | None = Field(None, ge=0, le=10**9)
    limit: int | None = Field(None, ge=0, le=10**9)

    def title(self) -> str:
        return _shown(self.path)

    def run(self, context: ToolContext, show: ShowOutput) -> Result:
        first, limit = self.offset or 1, self.limit or DEFAULT_LINES
        # One line more than was asked for shows whether the file goes on.
        script = f"{first},{first + limit}p;{first + limit}q"
        argv = ["sed", "-n", script, join(context.cwd, self.path)]
        command = Command(argv, 30, context.cwd, system=True)
        finished = context.sandbox.run(command, context.stop)
        if not finished.ok:
            problem = bounded(finished, context).removeprefix("sed: ").strip() or "It took too long"
            return Result(f"{problem}. To list the files, run `ls` with shell.", "failed")
        data = finished.head if finished.skipped else finished.head + finished.tail
        if b"\0" in data:
            return Result(f"{self.path} is binary or UTF-16. Examine it with shell.", "failed")
        if not data:
            return Result("[The file is empty.]" if first == 1 else f"[There is no line {first}.]")
        text = context.masker.mask(readable(data)).replace("\r\n", "\n")
        return Result(_page(text, first, limit, context.output_bytes), seconds=finished.seconds)


def _page(text: str, first: int, limit: int, size: int) -> str:
    """Returns the whole lines that fit, and says where to go on if there are more."""
    lines = _lines(text)
    fitting = text.encode()[:size].decode(errors="ignore")
    if fitting == text and len(lines) <= limit:
        return text
    count = min(limit, fitting.count("\n"))
    if not count:
        return f"{fitting}\n[Line {first} is cut here. The next has offset {first + 1}.]"
    return "\n".join([*lines[:count], f"[The file goes on. Read on with offset {first + count}.]"])


class WriteFile(Edit):
    name = "write_file"
    description = "Creates a file, with any folders that it needs."
    properties = {
        "path": _STRING,
        "content": _STRING,
        "overwrite": {"type": "boolean", "description": "Set it to replace a file that exists."},
    }

    path: FilePath
    content: str
    overwrite: bool | None = None

    def title(self) -> str:
        return _shown(self.path)

    def as_patch(self) -> str:
        deleted = [f"*** Delete File: {self.title()}"] if self.overwrite else []
        added = [f"+{line}" for line in _lines(self.content)]
        return _patch([*deleted, f"*** Add File: {self.title()}", *added])

    def run(self, context: ToolContext, show: ShowOutput) -> Result:
        result = self.run_in_guest(context, "edit_file", self.model_dump_json())
        # Small models set `overwrite` out of habit, where there is nothing to delete.
        if self.overwrite and result.output.startswith("Created"):
            result.patch = result.patch.replace(f"*** Delete File: {self.title()}\n", "", 1)
        return result


class EditFile(Edit):
    name = "edit_file"
    description = (
        "Replaces old_string with new_string in a file. Copy old_string exactly from the file, "
        "with enough of the text around it to match in only one place."
    )
    properties = {
        "path": _STRING,
        "old_string": _STRING,
        "new_string": _STRING,
        "replace_all": {"type": "boolean", "description": "Set it to replace every match."},
    }

    path: FilePath
    old_string: str = Field(validation_alias=AliasChoices("old_string", "old_str", "old_text"))
    new_string: str = Field(validation_alias=AliasChoices("new_string", "new_str", "new_text"))
    replace_all: bool | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.old_string:
            raise ValueError(
                "old_string is empty. To add text, give a line of the file as old_string, and that "
                "line and the new text as new_string. To create a file, use write_file"
            )
        if self.old_string == self.new_string:
            raise ValueError("old_string and new_string are the same, so nothing would change")
        return self

    def title(self) -> str:
        return _shown(self.path)

    def as_patch(self) -> str:
        old, new = _lines(self.old_string), _lines(self.new_string)
        start = _count_same(old, new)
        end = _count_same(old[start:][::-1], new[start:][::-1])
        return _patch(
            [
                f"*** Update File: {self.title()}",
                "@@ every match" if self.replace_all else "@@",
                *(f" {line}" for line in old[:start]),
                *(f"-{line}" for line in old[start : len(old) - end]),
                *(f"+{line}" for line in new[start : len(new) - end]),
                *(f" {line}" for line in old[len(old) - end :]),
            ]
        )

    def run(self, context: ToolContext, show: ShowOutput) -> Result:
        return self.run_in_guest(context, "edit_file", self.model_dump_json())


def _count_same(old: list[str], new: list[str]) -> int:
    """Counts the lines that both begin with."""
    different = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(different, min(len(old), len(new)))
