"""Lists a task's previews."""

from webapp.previews.addresses import Target, domain_for, origin_of
from webapp.previews.schemas import Preview
from webapp.relay.stream import Unreachable
from webapp.threads.models import Thread
from webapp.threads.relay import connect


def previews_of(thread: Thread, site: str, *, watching: int | None = None) -> list[Preview]:
    """Asks the sandbox what listens. It counts as use if that includes the port being watched."""
    domain_for(site)
    try:
        with connect(thread, "ports", {"watching": watching}) as stream:
            ports = stream.recv_json()
    except Unreachable:
        return []
    return [
        Preview(port=port, url=f"{origin_of(Target(thread.pk, port), site)}/") for port in ports
    ]
