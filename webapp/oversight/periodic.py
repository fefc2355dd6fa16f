"""Review's background jobs."""

from webapp.lib.periodic import every
from webapp.oversight import scanning

every(20, can_wait=True)(scanning.scan_due)
every(600)(scanning.tidy_index)


@every(2, can_wait=True)
def scan_ended() -> None:
    """Scans ended threads. Running ones are scanned less often, as that slows their steps."""
    scanning.scan_due(running_too=False)
