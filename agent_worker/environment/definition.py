"""What a repository needs in order to run its tests, wherever that was read from."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, Field

Word = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]


class Service(BaseModel, frozen=True):
    """A server on the sandbox's loopback. Empty fields mean Treadle's defaults."""

    name: Literal["postgresql", "mysql", "redis"]
    port: int | None = Field(None, ge=1024, le=65535)
    user: Word = ""
    password: Word = ""
    database: Word = ""


class Definition(BaseModel, frozen=True):
    setup_script: str = ""
    resume_script: str = ""
    checks: str = ""
    """One command a line, as `read_checks` parses them."""
    variables: dict[str, str] = {}
    services: list[Service] = []
    runtimes: dict[str, str] = {}
    """The version asked of each language, such as `{"python": ">=3.12", "go": ""}`."""
    dev_server: str = ""
    """Bash that serves `pages`, of which Treadle takes screenshots."""
    pages: str = ""
    """One a line, as `read_pages` parses them."""
    sources: list[str] = []
    """The repository's files that it was worked out from."""
    missing: list[str] = []
    """A sentence on each thing that the project needs and that is not provided."""

    @property
    def is_empty(self) -> bool:
        """Says whether it holds nothing to run or set."""
        scripts = self.setup_script or self.resume_script or self.checks or self.dev_server
        return not (scripts or self.services or self.runtimes or self.variables)

    def does_the_same_as(self, other: "Definition") -> bool:
        remarks = {"sources", "missing"}
        return self.model_dump(exclude=remarks) == other.model_dump(exclude=remarks)

    def parts(self, *, with_checks: bool) -> list[tuple[str, str]]:
        """Returns a title and a text for each part that is not empty."""
        parts = {
            "Setup script": self.setup_script,
            "Resume script": self.resume_script,
            "Checks": self.checks if with_checks else "",
            "Dev server": self.dev_server,
            "Pages": self.pages,
            "Runtimes": "\n".join(" ".join(pair) for pair in self.runtimes.items()),
            "Services": "\n".join(each.name for each in self.services),
            "Variables": "\n".join("=".join(pair) for pair in self.variables.items()),
        }
        return [(title, text) for title, text in parts.items() if text]


def variable_problem(name: str) -> str:
    """Returns why an environment cannot set this variable, or "" if it can."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        return f"{name} is not a valid variable name. Use letters, digits and _."
    if name in ("HOME", "PATH"):
        return f"{name} is set by Treadle. ~/.venv/bin and ~/.local/bin are on the PATH."
    return ""
