"""Tells which of a server's repositories a checkout or an address stands for."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from agent_worker.errors import TreadleError
from webapp.cli.checkout import current_checkout, remotes_of
from webapp.repos.address import kind_of, parse_address
from webapp.repos.identity import other_work_tree, same_repository


def addresses_for(address: str | None, *, is_this_host: bool) -> list[str]:
    """Lists the addresses that the server may know it by, the one to attach first."""
    if address is None:
        folder = current_checkout()
    elif kind_of(url := parse_address(address).url) == "local":
        folder = Path(url)
    else:
        return [address]
    if not (folder / ".git").exists():  # It may be a path on the server.
        return [str(folder)]
    here = [str(folder)] if is_this_host else []
    remotes = remotes_of(folder)
    if not (here or remotes):
        raise TreadleError(f"{folder} has no remote that a server could read. Push it first.")
    return remotes + here if address is None else here + remotes


def find_attached(addresses: list[str], listed: Iterable[Mapping[str, Any]]) -> int | None:
    """Returns the id of the first address's repository, among those that the API has listed."""
    attached = [each for each in listed if each["url"]]
    for candidate in addresses:
        url = parse_address(candidate).url
        same = [
            each
            for each in attached
            if same_repository(each["url"], url, port_may_be_missing=True)
            and not other_work_tree(each["url"], url)
        ]
        if same:  # Prefer an entry that works, then one with pull requests.
            best = max(same, key=lambda r: (r["ready"], r["on_forge"], r["url"] == candidate))
            return int(best["id"])
    return None
