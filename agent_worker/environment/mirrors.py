"""Passes the package mirrors that this host uses on to sandboxes, without their credentials."""

import configparser
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path

import yaml

logger = logging.getLogger(__name__)

# Some registries take a token as a part of the path: a long run of letters and digits.
_TOKEN = re.compile(r"/t/|(?=[a-zA-Z]*\d)[a-zA-Z\d]{16}")


def variables(environ: Mapping[str, str] = os.environ, etc: Path = Path("/etc")) -> dict[str, str]:
    """Returns the variables that point each package manager at the host's mirror for it."""
    home = Path(environ.get("HOME", "/"))
    config = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
    pip_files = [etc / "xdg/pip/pip.conf", etc / "pip.conf", home / ".pip/pip.conf"]
    pip_files += [config / "pip/pip.conf", Path(environ.get("PIP_CONFIG_FILE", os.devnull))]
    pip = _pip_settings(pip_files)
    conda_files = [etc / "conda/.condarc", home / ".condarc", home / ".mambarc"]

    def first(*names: str, otherwise: str = "") -> str:
        return next(filter(None, map(environ.get, names)), otherwise)

    index = first("PIP_INDEX_URL", otherwise=pip.get("index-url", ""))
    extra = first("PIP_EXTRA_INDEX_URL", otherwise=pip.get("extra-index-url", ""))
    npm = first("npm_config_registry", "NPM_CONFIG_REGISTRY", otherwise=_npm(home / ".npmrc"))
    conda = first("CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS", otherwise=_conda(conda_files))
    found = {
        "PIP_INDEX_URL": index,
        "PIP_EXTRA_INDEX_URL": extra,
        "UV_DEFAULT_INDEX": first("UV_DEFAULT_INDEX", "UV_INDEX_URL", otherwise=index),
        "npm_config_registry": npm,
        "YARN_NPM_REGISTRY_SERVER": npm,
        "CONDA_CHANNEL_ALIAS": conda,
    }
    found = {name: " ".join(_addresses(name, text.split())) for name, text in found.items()}
    found["GOPROXY"] = ",".join(_addresses("GOPROXY", re.split(r"[,|]", first("GOPROXY"))))
    return {name: value for name, value in found.items() if value}


def _addresses(name: str, urls: list[str]) -> list[str]:
    """Returns the web addresses, with no user, password or query. A sandbox has no host's files."""
    kept = []
    for url in urls:
        if name == "GOPROXY" and url in ("direct", "off"):
            kept.append(url)
        elif re.match(r"https?://", url):
            # Cut as text, since a password that holds "/" or "#" would be parsed as the host.
            scheme, _, rest = url.partition("://")
            place = re.split("[?#]", rest.rpartition("@")[2])[0]
            if _TOKEN.search("/" + place.partition("/")[2]):
                logger.warning("Sandboxes do not get %s, as its path may hold a token", name)
            else:
                kept.append(f"{scheme}://{place}")
    return kept


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace")
    except OSError:
        return ""


def _pip_settings(files: list[Path]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for file in files:
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(_text(file))
        except configparser.Error:
            logger.warning("%s cannot be read, so sandboxes do not get its mirror", file)
            continue
        for section in filter(parser.has_section, ["global", "install"]):
            settings |= {name.replace("_", "-"): value for name, value in parser.items(section)}
    return settings


def _npm(file: Path) -> str:
    found = re.findall(r"""(?m)^\s*registry\s*=\s*["']?([^\s"']+)""", _text(file))
    return str(found[-1]) if found else ""


def _conda(files: list[Path]) -> str:
    alias = ""
    for file in files:
        try:
            alias = dict(yaml.safe_load(_text(file)) or {}).get("channel_alias") or alias
        except (yaml.YAMLError, ValueError, TypeError):
            logger.warning("%s cannot be read, so sandboxes do not get its mirror", file)
    return str(alias)
