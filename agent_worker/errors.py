"""Failures that a person can act on.

TreadleError
├── ProviderError   responses/errors.py
├── SandboxError    sandbox/protocol.py
└── GitError        workspace/git.py
"""


class TreadleError(Exception):
    """Its message is shown as it is, so it names the cause and, where there is one, the remedy."""
