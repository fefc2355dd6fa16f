"""Review's background jobs."""

from webapp.chores import every
from webapp.oversight import index, scanning

every(2)(scanning.scan_due)
every(24 * 3600)(index.tidy)
