"""What a check's test runners reported, test by test."""

from typing import Literal

from pydantic import BaseModel

Status = Literal["passed", "failed", "skipped"]


class Case(BaseModel, frozen=True):
    """One test. All of its text is masked, bounded and free of control characters."""

    id: str
    """Unique in its report and the same in every sandbox: `tests/test_a.py::test_sum[1-2]`."""
    status: Status
    file: str = ""
    """The test's path in the repository, or "" if the runner cannot tell."""
    message: str = ""
    """Why it failed."""
    failed_subtests: tuple[str, ...] = ()
    """Python's subtests are not cases. These tell two failures of one test apart."""


class LoadError(BaseModel, frozen=True):
    """A file, package or class that did not import, compile or set up, so no test in it passed."""

    name: str
    prefix: str
    """How the ids of its tests begin. It is "" if it took all tests with it."""
    file: str = ""
    message: str = ""


class Report(BaseModel, frozen=True):
    """A check can fail although no test in its report did, as when coverage is too low."""

    cases: tuple[Case, ...] = ()
    load_errors: tuple[LoadError, ...] = ()
    cut_short: str = ""
    """Why tests may be missing, besides those of the load errors: "it timed out"."""

    @property
    def whole(self) -> bool:
        """Says whether every test has its case."""
        return not (self.cut_short or self.load_errors)

    def load_error_of(self, test_id: str) -> LoadError | None:
        """Returns the error that explains why a test has no case here, if there is one."""
        return next((each for each in self.load_errors if test_id.startswith(each.prefix)), None)
