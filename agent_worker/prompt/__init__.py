"""The prompt. Its texts are the Markdown files in this folder."""

from functools import cache
from importlib.resources import files


@cache
def prompt_text(name: str) -> str:
    return files(__name__).joinpath(f"{name}.md").read_text("utf-8").strip()
