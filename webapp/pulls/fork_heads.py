"""Tells whether the person who asks for work on a fork's pull request can have seen its head."""

import re
from collections.abc import Sequence
from datetime import timedelta

from webapp.forges.protocol import Activity
from webapp.pulls.subject import Subject

UNSEEN = (
    "This pull request is from a fork, and Treadle cannot tell that you saw its newest commit. "
    "Look at it, then ask again with its id: {}"
)
# A commit's id has a digit, or it would be a word like "defaced".
_COMMIT = re.compile(r"(?i)\b(?=[a-f]*\d)[0-9a-f]{7,40}\b")


def saw_head(subject: Subject, event: Activity | None, texts: Sequence[str]) -> bool:
    """Says whether a request names the head in full, or came after it and names no other commit."""
    pull, repository = subject.pull, subject.repository
    assert pull
    named = [each.lower() for text in texts for each in _COMMIT.findall(text)]
    if pull.head_commit in named:  # The fork's author can make two commits share a short id.
        return True
    if named and not any(map(pull.head_commit.startswith, named)):
        return False
    pushed = repository.forge().pushed_at(repository.name, pull)
    # Forges keep whole seconds, so within one the order is not known.
    return pushed is not None and event in subject.activity(pushed + timedelta(seconds=1))
