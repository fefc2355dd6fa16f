"""The token's holder, and the models that their team offers."""

from datetime import datetime
from typing import Literal

from webapp.api.schemas.base import Named, Shape


class Me(Shape):
    name: str
    email: str
    team: Named
    role: Literal["viewer", "member", "admin"]
    scope: Literal["read", "write"]
    expires_at: datetime | None


class Model(Named):
    provider: str
    context_window: int
    zdr_approved: bool
