"""What a repository needs in order to run its tests, wherever that was read from."""

from typing import Literal

from pydantic import BaseModel


class Service(BaseModel, frozen=True):
    """A server on the sandbox's loopback. Empty fields mean Treadle's defaults."""

    name: Literal["postgresql", "mysql", "redis"]
    port: int | None = None
    user: str = ""
    password: str = ""
    database: str = ""


class Definition(BaseModel, frozen=True):
    setup_script: str = ""
    resume_script: str = ""
    checks: str = ""
    """One command a line, as `read_checks` parses them."""
    variables: dict[str, str] = {}
    services: list[Service] = []
    runtimes: dict[str, str] = {}
    """The version asked of each language, such as `{"python": ">=3.12", "go": ""}`."""
    sources: list[str] = []
    """The repository's files that it was worked out from."""
    missing: list[str] = []
    """A sentence on each thing that the project needs and that is not provided."""
