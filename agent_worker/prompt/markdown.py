"""Reads the front matter and the `@` imports of instruction files."""

import re

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---.*?$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+):(.*(?:\n[ \t-].*)*)", re.MULTILINE)
# An @ inside a word belongs to an email address or a version.
_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s#\\\0]){1,300})")


def split_front_matter(text: str) -> tuple[dict[str, str], str]:
    """Returns the front matter's fields, each as one line, and the text after it."""
    if not (front := _FRONT_MATTER.match(text)):
        return {}, text
    import yaml  # Slow to load, and most repositories never need it.

    try:
        fields = yaml.load(front[1], yaml.BaseLoader)  # Strings, and nothing else.
    except (yaml.YAMLError, RecursionError):
        # Cursor itself writes `globs: *.ts`, and descriptions often have an unquoted colon.
        fields = {key: _loose_value(value) for key, value in _FIELD.findall(front[1])}
    fields = fields if isinstance(fields, dict) else {}
    return {key: _one_line(value) for key, value in fields.items()}, text[front.end() :]


def _loose_value(text: str) -> str | list[str]:
    if entries := re.findall(r"\n[ \t]*- +(.*)", text):
        return [entry.strip(" \"'") for entry in entries]
    return re.sub(r"\A *[>|]-?\n", "", text).strip(" \"'")


def _one_line(value: object) -> str:
    entries = value if isinstance(value, list) else [value]
    return ", ".join(" ".join(each.split()) for each in entries if isinstance(each, str))


def imports(text: str) -> list[str]:
    """Returns the paths that follow an @, except in code and in comments."""
    if "@" not in text:
        return []
    from markdown_it import MarkdownIt  # Slow to load, and most repositories never need it.

    prose = []
    # These two rules would take the underscores and backslashes out of a path.
    for block in MarkdownIt().disable(["emphasis", "escape"]).parse(text):
        if block.type == "html_block" and not block.content.lstrip().startswith("<!--"):
            prose.append(re.sub(r"`[^`]*`|<[^<>]*>", " ", block.content))
        elif block.type == "inline":
            prose += [each.content for each in block.children or [] if each.type == "text"]
    paths = (path.rstrip(".,;:!?)*\"'") for path in _IMPORT.findall("\n".join(prose)))
    return [path.replace("\\ ", " ") for path in dict.fromkeys(paths) if path]
