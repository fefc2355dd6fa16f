"""A task's previews, as the API and the command line show them."""

from pydantic import BaseModel, Field


class Preview(BaseModel):
    port: int = Field(description="The port on which a program listens in the sandbox.")
    url: str = Field(description="Opens in a browser that is signed in and may see the task.")


class Previews(BaseModel):
    items: list[Preview]
