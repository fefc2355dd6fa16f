"""What the adapters share for posting a review: hunks of a diff, and suggested changes."""

import re

from webapp.forges.protocol import NewLineComment, Unavailable

_HUNK = re.compile(r"(?m)^@@ -\d+(?:,\d+)? \+(\d+)(?:,(\d+))? @@")


def hunks_in(patch: str) -> list[range]:
    """Returns the new side's line numbers in each hunk of one file's diff."""
    found = (range(int(at), int(at) + int(count or 1)) for at, count in _HUNK.findall(patch))
    return [each for each in found if each]


def fenced(text: str, info: str = "") -> str:
    """Returns a code block that no fence in the text can end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    lines = text if text.endswith("\n") or not text else f"{text}\n"
    return f"{fence}{info}\n{lines}{fence}"


def with_suggestion(comment: NewLineComment, info: str) -> str:
    """Returns the comment's body, and its suggestion in a code block of the forge's `info`."""
    if comment.suggestion is None:
        return comment.body
    return f"{comment.body}\n\n{fenced(comment.suggestion, info)}"


def unsent_review(host: str) -> Unavailable:
    """Returns the error for an account that is also a person's, who has a review in progress."""
    return Unavailable(
        f"Treadle's account has a pending review of this pull request on {host}, which Treadle did "
        "not write. Submit or discard it there.",
        60,
    )
