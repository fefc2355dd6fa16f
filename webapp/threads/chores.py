"""Carries out the teams' retention policies."""

from webapp.chores import every
from webapp.threads.erasing import sweep_erased
from webapp.threads.retention import erase_closed, erase_idle
from webapp.threads.zdr import spread_zdr


@every(10)
def apply_retention() -> None:
    spread_zdr()
    erase_closed()
    erase_idle()
    sweep_erased()
