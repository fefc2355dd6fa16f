"""What Treadle measured of each attempt. The ranking reads nothing else."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

Checks = Literal["passed", "failed", "untested", "none"]
Result = Literal["passed", "failed", "flaky", "incompatible", "private", "not_run"]
"""What one attempt's test did on another's change.

A `flaky` test failed or timed out, and passed on one rerun. An `incompatible` test needs a name
that only its author's change has, and a `private` one needs a name that its author marked as
private. None of these says anything about the other change.
"""


class CrossRun(BaseModel):
    """The tests that prove one attempt's change, run on another attempt's change."""

    author: int
    target: int
    results: dict[str, Result]
    not_loading: list[str] = []
    """The tests that fail on the base only in that they cannot be imported or compiled."""


class Evidence(BaseModel):
    """One attempt's own results."""

    number: int
    finished: bool = True
    changed: bool = True
    checks: Checks = "passed"
    """A failure that the base commit shares, test for test, does not make this `failed`."""
    per_test: bool = True
    """The checks gave their results test by test."""
    fixed: int = 0
    broken: int = 0
    proving: int = 0
    """The new tests that fail without the change and pass with it."""
    not_loading: int = 0
    """How many of those fail only in that they cannot be imported or compiled."""
    edits_tests: bool = False
    """It edits an existing test, as a change of behaviour often must."""
    drops_tests: bool = False
    """It removes or skips an existing test, or makes a failing one pass by changing the tests."""
    alters_runner: bool = False
    """It touches the test runner's configuration, which can make any test pass."""
    cost: Decimal | None = None
    """None if the model has no price."""
    tokens: int = 0
