"""Failures that a person can act on.

TreadleError
├── DiskFull
├── ProviderError   model/errors.py
├── SandboxError    sandbox/protocol.py
└── GitError        workspace/git.py
"""


class TreadleError(Exception):
    """Carries a message that is shown as it is, and so names the cause and any remedy."""


class DiskFull(TreadleError):
    """Says nothing about a repository, so code that goes on past a `GitError` must not catch it."""

    def __init__(self, what: str = "the task's files") -> None:
        super().__init__(f"The disk is full: no space is left for {what}. Free some, then retry.")
