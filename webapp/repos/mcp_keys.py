"""Finds the keys in an MCP server's URL, command or values, so that they are not shown."""

import re
from urllib.parse import unquote

HIDDEN = "***"
SECRET_NAME = "(?i:auth|key|token|secret|pass|credential|cookie)"

# A run of letters and digits that is too long to be a word or a version, or a UUID.
_RANDOM = r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-"
_WORD = re.compile(r"[\w.~+%-]+", re.ASCII)
_VARIABLE = re.compile(r"(Bearer |Basic )?\$\{[\w.:-]+\}")
_HOST = re.compile(r"(?:\w+://)?[^/?#]*")
_URL_VALUE = re.compile(r"(?<=://)[^/?#]+(?=@)|(?<==)[^&#]+")
# A key has no character that a shell acts on, so nothing that a command does is hidden.
_COMMAND_KEY = re.compile(
    rf"((?:{SECRET_NAME}[\w-]{{0,40}}(?:=|:-|: )|(?<!\S)--?[\w-]{{0,40}}{SECRET_NAME} )"
    r"""['"]?(?:Bearer |Basic )?)(?!-|Bearer |Basic )[\w.~+/=%:@-]+"""
    r"|(://[\w.%-]*:)[\w.~+=%:-]+(?=@)"
)


def random_words(text: str) -> list[str]:
    """Lists the parts of a text that look like a generated key."""
    return [word for word in _WORD.findall(text) if re.search(_RANDOM, word[:200])]


def keys_in_url(url: str) -> list[str]:
    """Lists what to mask in a task. A value such as `region=eu-west-1` is not among it."""
    named = re.findall(rf"[?&][^=&]*{SECRET_NAME}[^=&]*=([^&#]+)", url)
    passwords = re.findall(r"^\w+://[^/?#:]*:([^/?#]+)@", url)
    found = [*named, *passwords, *random_words(_HOST.sub("", url, 1))]
    return list(dict.fromkeys([*found, *map(unquote, found)]))


def shown_url(url: str) -> str:
    """Hides a URL's user, password, parameters and keys. Its host is always shown."""
    url = _URL_VALUE.sub(lambda value: _hidden(value[0]), _without_defaults(url))
    rest = _HOST.sub("", url, 1)
    return url.removesuffix(rest) + _without_random_words(rest)


def shown_command(command: str) -> str:
    """Hides passwords in URLs, and the values of options and variables that are named as keys."""
    return _COMMAND_KEY.sub(lambda key: f"{key[1] or key[2]}{HIDDEN}", command)


def shown_value(name: str, value: str) -> str:
    """Hides the value of a variable or header if it is a key."""
    if re.search(SECRET_NAME, name):
        return _hidden(_without_defaults(value)) if value else ""
    return _without_random_words(shown_command(value))


def _hidden(value: str) -> str:
    return value if _VARIABLE.fullmatch(value.replace(HIDDEN, "")) else HIDDEN


def _without_defaults(text: str) -> str:
    """Hides the key in `${NAME:-key}`."""
    return re.sub(
        r"(\$\{([\w.:]+):-)([^}]+)", lambda each: each[1] + shown_value(each[2], each[3]), text
    )


def _without_random_words(text: str) -> str:
    return _WORD.sub(lambda word: HIDDEN if random_words(word[0]) else word[0], text)
