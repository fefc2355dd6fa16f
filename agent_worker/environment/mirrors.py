"""Passes the package mirrors that this host uses on to sandboxes, where they can work there."""

import configparser
import logging
import os
import re
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from urllib.request import getproxies

from agent_worker.sandbox.addresses import ANY_HOST, is_listed
from agent_worker.sandbox.egress import Refused, checked_addresses

logger = logging.getLogger(__name__)

LOOKUP_SECONDS = 600
_GO_WORDS = ("", "direct", "off")
# With no login and no query.
_PLAIN = re.compile(r"http(?P<tls>s?)://(?P<host>[\w.-]+)(:(?P<port>\d{1,5}))?(?P<path>/[^@?#]*)?")
# Some registries take a token as a part of the path: a long run of letters and digits.
_TOKEN = re.compile(r"/t/|(?=[a-zA-Z]*\d)[a-zA-Z\d]{16}")


def variables(
    hosts: Iterable[str] = (ANY_HOST,),
    private_hosts: Iterable[str] = (ANY_HOST,),
    environ: Mapping[str, str] = os.environ,
    etc: Path = Path("/etc"),
) -> dict[str, str]:
    """Returns the variables that point each package manager at the host's mirror for it.

    A mirror is left out if it needs a login, or if the proxy would refuse it under these rules.
    """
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
    rules, private, logins = tuple(hosts), tuple(private_hosts), _hosts_with_logins(home)

    def usable(name: str, url: str) -> bool:
        if not url.startswith(("http://", "https://")):
            return False  # A sandbox has none of the host's files.
        if obstacle := _obstacle(url, rules, private, logins):
            _warn(f"Sandboxes do not get the host's {name}. {obstacle}.")
        return not obstacle

    found = {
        name: " ".join(url for url in text.split() if usable(name, url))
        for name, text in found.items()
    }
    proxies = [each for each in re.split(r"[,|]", first("GOPROXY")) if each not in _GO_WORDS]
    if proxies and all(usable("GOPROXY", url) for url in proxies):
        found["GOPROXY"] = first("GOPROXY")
    return {name: value for name, value in found.items() if value}


def _obstacle(url: str, hosts: tuple[str, ...], private: tuple[str, ...], logins: set[str]) -> str:
    """Returns why a sandbox cannot use this mirror, or "" if it can."""
    found = _PLAIN.fullmatch(url)
    if not found or _TOKEN.search(found["path"] or "") or found["host"].lower() in logins:
        return "It seems to need a login, and no credential enters a sandbox"
    host, port = found["host"].lower(), int(found["port"] or (443 if found["tls"] else 80))
    if not is_listed(host, port, hosts):
        return f"An environment's network rule does not allow {host}"
    if is_listed(host, port, private):
        return ""
    return _refusal(host, port, private, time.monotonic() // LOOKUP_SECONDS)


@lru_cache
def _refusal(host: str, port: int, private: tuple[str, ...], _period: float) -> str:
    try:
        checked_addresses(host, port, private, may_be_unknown="https" in getproxies())
    except Refused as refusal:
        return str(refusal)
    return ""


@lru_cache
def _warn(text: str) -> None:
    """Logs each text once, since every sandbox's start would repeat it."""
    logger.warning(text)


def _hosts_with_logins(home: Path) -> set[str]:
    npm = re.findall(r"(?m)^\s*//([\w.-]+)\S*:_(?:auth|password)", _text(home / ".npmrc"))
    return {*map(str.lower, npm + re.findall(r"\bmachine\s+(\S+)", _text(home / ".netrc")))}


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace")
    except OSError:
        return ""


def _pip_settings(files: list[Path]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for file in filter(os.path.isfile, files):
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(_text(file))
        except configparser.Error:
            _warn(f"{file} cannot be read, so sandboxes do not get its mirror.")
            continue
        for section in filter(parser.has_section, ["global", "install"]):
            settings |= {name.replace("_", "-"): value for name, value in parser.items(section)}
    return settings


def _npm(file: Path) -> str:
    found = re.findall(r"""(?m)^\s*registry\s*=\s*["']?([^\s"']+)""", _text(file))
    return str(found[-1]) if found else ""


def _conda(files: list[Path]) -> str:
    alias = ""
    for file in filter(os.path.isfile, files):
        import yaml  # Slow to load, and few hosts have such a file.

        try:
            alias = dict(yaml.safe_load(_text(file)) or {}).get("channel_alias") or alias
        except (yaml.YAMLError, ValueError, TypeError):
            _warn(f"{file} cannot be read, so sandboxes do not get its mirror.")
    return str(alias)
