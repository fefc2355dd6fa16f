import re

from pydantic import AliasChoices, Field

from agent_worker.sandbox.protocol import GUEST_BIN, Command
from agent_worker.tools.base import Result, ShowOutput, Surroundings, Tool
from agent_worker.tools.output import MAX_BYTES, bounded

_DESCRIPTION = """\
Adds, changes, moves and deletes files. The whole patch applies, or none of it. Example:

*** Begin Patch
*** Update File: shop/cart.py
@@ def total(lines):
     result = 0
     for line in lines:
-        result += line.price
+        result += line.price * line.count
     return result
*** Add File: shop/VERSION
+1.1
*** Delete File: shop/old_cart.py
*** End Patch

Paths are relative to the repository's root. Every line of an added file starts with "+".
An update is one or more chunks, in file order. A chunk opens with "@@", optionally followed by \
one earlier line of the file (such as a def or class line) after which to search. Use no line \
numbers. Its lines start with " " (kept), "-" (removed) or "+" (added). Give about three kept \
lines on each side of a change; a chunk of only "+" lines goes to the end of the file.
To rename, put "*** Move to: NEW_PATH" right after the "*** Update File:" line."""


class ApplyPatch(Tool):
    name = "apply_patch"
    description = _DESCRIPTION
    parameters = {
        "type": "object",
        "properties": {"input": {"type": "string", "description": "The whole patch."}},
        "required": ["input"],
        "additionalProperties": False,
    }

    input: str = Field(validation_alias=AliasChoices("input", "patch"))

    def title(self) -> str:
        paths = re.findall(r"^ *\*\*\* (?:Add|Update|Delete) File: *(.+)", self.input, re.MULTILINE)
        return ", ".join(dict.fromkeys(path.strip() for path in paths)) or "(no file named)"

    def run(self, around: Surroundings, show: ShowOutput) -> Result:
        # Not handed the stop signal: a patch takes a moment, and half of one is worse than all.
        command = Command([f"{GUEST_BIN}/apply_patch"], stdin=self.input.encode(), timeout=60)
        finished = around.sandbox.run(command)
        return Result(
            bounded(finished, around.masker),
            "ok" if finished.ok else "failed",
            seconds=finished.seconds,
            patch=self.input[:MAX_BYTES],
        )
