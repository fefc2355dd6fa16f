"""Describes local changes for the API. The command line uses it too, so it imports no Django."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

UploadState = Literal["waiting", "merged", "refused"]


class SentChanges(BaseModel):
    tree: str
    state: UploadState
    """They are `waiting` until the task's next turn begins."""
    author: str
    created_at: datetime


class SentList(BaseModel):
    items: list[SentChanges]
    """Oldest first."""
