"""Finds the version of a language that a folder's version files ask for."""

import re
from posixpath import dirname, join

from agent_worker.environment.detection.tree import Tree
from agent_worker.environment.detection.values import items, text

_OWN_FILES = {
    "node": [".nvmrc", ".node-version"],
    "rust": ["rust-toolchain.toml", "rust-toolchain"],
}
_ASDF_NAMES = {"node": "nodejs", "go": "golang"}


def pinned_version(tree: Tree, folder: str, language: str) -> str:
    """Returns the version in the nearest version file, in this folder or above it."""
    own = _OWN_FILES.get(language, [f".{language}-version"])
    for name in (*own, ".tool-versions", "mise.toml", ".mise.toml"):
        path = join(folder, name)
        if path in tree and (found := clean_version(version_in_file(tree, path, language))):
            return found
    return pinned_version(tree, dirname(folder), language) if folder else ""


def version_in_file(tree: Tree, path: str, language: str) -> str:
    if path.endswith("mise.toml"):
        first = next(iter(items(tree.toml(path), "tools", language)), "")
        return text(first) or text(first, "version")
    if "[toolchain]" in (content := tree.text(path)):
        return text(tree.toml(path), "toolchain", "channel")
    lines = [words for line in content.split("\n") if (words := line.partition("#")[0].split())]
    if path.endswith(".tool-versions"):
        names = (language, _ASDF_NAMES.get(language))
        lines = [words[1:] for words in lines if words[0] in names and words[1:]]
    return lines[0][0] if lines else ""


def clean_version(written: str) -> str:
    """Returns a version or range without a prefix such as `v` or `temurin-`, or "" for any."""
    version = re.sub(r"^(v|(?!nightly|beta)[a-z]+-)(?=\d)", "", written.strip())
    version = re.sub(r"(?<=\d)-[a-z]+$", "", version)  # A vendor, as in 21-oracle.
    usual = re.fullmatch(r"[\d<>=!~^][\w .,*<>=!~^|+-]{0,80}", version, re.ASCII)
    named = re.fullmatch(r"lts/[a-z*]{1,20}|stable|(nightly|beta)[\d-]{0,11}", version)
    return version if usual or named else ""
