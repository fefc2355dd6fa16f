"""Review's background jobs."""

from webapp.chores import every
from webapp.oversight import scanning

every(2)(scanning.scan_due)
every(600)(scanning.tidy_index)
