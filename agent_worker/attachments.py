"""Fetches the pictures and files that the model's messages point to in the sandbox."""

import re
from collections.abc import Callable
from posixpath import basename, join, normpath
from urllib.parse import unquote

from agent_worker.events import Attachment
from agent_worker.lib import images
from agent_worker.lib.masking import Masker
from agent_worker.lib.text import SANDBOX_SCHEME
from agent_worker.sandbox.protocol import HOME, Command, SandboxError
from agent_worker.tools import ToolContext

MAX_BYTES = images.MAX_BYTES
MAX_PER_MESSAGE = 20

_REMOTE = re.compile(r"(?i)[a-z][a-z\d+.-]*:|//|#|$")
_PICTURE = re.compile(r"(?i).*\.(png|jpe?g|gif|webp|svg)")
# Opening a pipe or a device could wait for ever.
_READ = f'[ -f "$1" ] && exec head -c {MAX_BYTES + 1} -- "$1"'


def is_slow_to_parse(text: str) -> bool:
    """Says whether Markdown would take too long to parse.

    The parser needs seconds for thousands of open brackets, or hundreds of a table's columns.
    """
    columns = max(line.count("|") for line in text.split("\n"))
    return len(text) > 200_000 or text.count("[") - text.count("]") > 200 or columns > 100


class Attacher:
    """`keep` stores a file's content, and returns its id."""

    def __init__(self, context: ToolContext, keep: Callable[[bytes], str]) -> None:
        self._context, self._keep = context, keep

    def __call__(self, text: str) -> list[Attachment]:
        found: list[Attachment] = []
        for target, caption in _targets(text).items():
            if path := self._path_to_attach(target):
                name = "".join(filter(str.isprintable, self._context.masker.mask(basename(path))))
                found.append(Attachment(target=target, name=name[-100:], caption=caption[:200]))
                if len(found) > MAX_PER_MESSAGE:
                    found[-1].problem = f"a message can have only {MAX_PER_MESSAGE} files"
                else:
                    self._fetch(found[-1], path)
        return found

    def _path_to_attach(self, target: str) -> str:
        """Returns the path of a picture, or of any file in /tmp.

        Other links only refer to code, or to files such as .env that must not reach a pull request.
        """
        typed = SANDBOX_SCHEME.sub("", target)
        if _REMOTE.match(typed):
            return ""
        path = normpath(join(self._context.cwd, re.sub("^~(?=/)", HOME, unquote(typed))))
        names_a_line = re.search(r"(:|#L)\d+([-:]L?\d+)?$", path)
        is_due = _PICTURE.fullmatch(path) or (path.startswith("/tmp/") and not names_a_line)
        return path if is_due else ""

    def _fetch(self, attachment: Attachment, path: str) -> None:
        command = Command(["sh", "-c", _READ, "sh", path], 10, keep=MAX_BYTES + 1, system=True)
        try:
            finished = self._context.sandbox.run(command)
        except SandboxError:  # The reply is paid for, and must still be stored.
            attachment.problem = "the sandbox had ended"
            return
        data = _masked(finished.head, self._context.masker)
        if not finished.ok:
            attachment.problem = "there is no such file"
        elif len(finished.head) > MAX_BYTES:
            attachment.problem = f"it is larger than {MAX_BYTES // 1024**2} MB"
        # Without the zeros, text in UTF-16 is found too.
        elif secret := self._context.masker.secret_in(data.replace(b"\0", b"")):
            attachment.problem = f"it holds the secret {secret}"
        else:
            attachment.id, attachment.size = self._keep(data), len(data)
            attachment.is_image = images.media_type(data) is not None


def _targets(text: str) -> dict[str, str]:
    """Returns the address of each image and link, with its first caption."""
    if not ("](" in text or "]:" in text) or is_slow_to_parse(text):
        return {}
    from agent_worker.lib.markdown import parse  # Slow to load, and few messages have a link.

    found: dict[str, str] = {}
    for block in parse(text):
        for token in block.children or ():
            if token.type in ("image", "link_open"):
                target = token.attrGet("src") or token.attrGet("href") or ""
                found.setdefault(str(target), token.content)
    return found


def _masked(data: bytes, masker: Masker) -> bytes:
    """Masks a text file. Any other would be damaged by that, and stays as it is."""
    if b"\0" in data or data.startswith(b"%PDF") or images.media_type(data):
        return data
    return masker.mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
