"""The sets of built-in tools, and which one suits a model."""

import re
from enum import StrEnum

from agent_worker.tools.apply_patch import ApplyPatch
from agent_worker.tools.base import Tool, ToolSpec
from agent_worker.tools.browser import Browser
from agent_worker.tools.files import EditFile, ReadFile, WriteFile
from agent_worker.tools.sessions import ExecCommand, WriteStdin
from agent_worker.tools.shell import Shell
from agent_worker.tools.update_plan import UpdatePlan
from agent_worker.tools.view_image import ViewImage

SMALL_BILLIONS = 14
SMALL_WINDOW = 32_768

_FILES: list[type[Tool]] = [ReadFile, WriteFile, EditFile]
_OTHERS: list[type[Tool]] = [UpdatePlan, ExecCommand, WriteStdin, ViewImage]
FILE_TOOLS: dict[str, ToolSpec] = {ApplyPatch.name: ApplyPatch.spec()} | {
    tool.name: tool.spec() for tool in _FILES
}
BUILT_IN_NAMES = {Shell.name, Browser.name, *FILE_TOOLS, *(tool.name for tool in _OTHERS)}

_OPENAI = re.compile(r"(?<![a-z])(chat)?gpt(?!q)|codex|(^|/)o\d(-|$)")
_NOT_OPENAI = re.compile(
    r"claude|opus|sonnet|haiku|gemini|gemma|qwen|qwq|llama|deepseek|stral|mixtral|kimi|glm|grok"
    r"|minimax|nemotron|granite|smollm|phi-?\d|command-|nova-"
)
# As in qwen3:8b and SmolLM2-135M, but not the active part of 30B-A3B, or the window in qwen-1m.
_SIZE = re.compile(r"(?<![a-z\d.])e?(?:(\d+(?:\.\d+)?)b|\d{3}m)(?![a-z\d])")


class Toolset(StrEnum):
    PATCH = "patch"
    REPLACE = "replace"
    SIMPLE = "simple"


def choose_toolset(model: str, *, protocol: str, self_hosted: bool, window: int) -> Toolset:
    """Returns the tools that a model was most likely trained on, and can cope with."""
    name = model.lower()
    if _OPENAI.search(name):
        return Toolset.PATCH
    if size := _SIZE.search(name):
        return Toolset.SIMPLE if float(size[1] or 0) <= SMALL_BILLIONS else Toolset.REPLACE
    if self_hosted:
        return Toolset.SIMPLE if window <= SMALL_WINDOW else Toolset.REPLACE
    # Behind OpenAI's own protocol, an unknown name is most often a deployment of one of its models.
    unknown = protocol == "responses" and not _NOT_OPENAI.search(name)
    return Toolset.PATCH if unknown else Toolset.REPLACE


def built_in(
    toolset: Toolset = Toolset.PATCH,
    *,
    freeform_patch: bool = False,
    can_ask: bool = False,
    browser: bool = False,
) -> list[ToolSpec]:
    """Lists a set's tools. Their order is part of the cached prompt.

    `can_ask` says whether the model may ask for more rights, which takes more arguments.
    `browser` says whether the sandbox has one.
    """
    files = [tool.spec() for tool in _FILES]
    if toolset == Toolset.SIMPLE:
        return [*files, Shell.simple_spec(can_ask=can_ask)]
    patch = ApplyPatch.freeform_spec() if freeform_patch else ApplyPatch.spec()
    editing = [patch] if toolset == Toolset.PATCH else files
    others: list[type[Tool]] = [*_OTHERS, Browser] if browser else _OTHERS
    return [Shell.spec(), *editing, *(tool.spec() for tool in others)]
