"""Reads schedules and time zones as people type them, and works out the times of runs."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from agent_worker.errors import TreadleError

CHOICES = {
    "hourly": "0 * * * *",
    "nightly": "0 3 * * *",
    "weekdays": "0 3 * * 1-5",
    "weekly": "0 3 * * 1",
    "monthly": "0 3 1 * *",
}
# These mean what they mean in a crontab.
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_HOW = f"Give a cron line of five fields, such as 30 6 * * mon-fri, or one of {', '.join(CHOICES)}."


def read_schedule(typed: str) -> str:
    """Returns one of `CHOICES`, a cron line, or "" for no schedule."""
    text = " ".join(typed.strip().strip("\"'`").lower().replace("\u2013", "-").split())
    text = {"daily": "nightly", "never": "", "none": ""}.get(text, text).replace(", ", ",")
    if not text or text in CHOICES:
        return text
    line = _MACROS.get(text, text)
    # cronsim would take a sixth field for seconds, where other programs mean a year.
    if len(line.split()) != 5 or len(line) > 200:
        raise TreadleError(f"That is not a schedule. {_HOW}")
    try:
        next(CronSim(line, datetime.now(UTC)))
    except CronSimError as error:
        raise TreadleError(f"{error} in the cron line. {_HOW}") from None
    except StopIteration:
        raise TreadleError("No date matches that cron line.") from None
    return line


@cache
def time_zones() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def read_time_zone(typed: str) -> str:
    """Returns a zone's name, given in any case or as its city alone."""
    text = "_".join(typed.strip().strip("\"'").lower().split()) or "utc"
    exact = [name for name in time_zones() if name.lower() == text]
    # Not by the last part of Etc/GMT+2, which is two hours behind Greenwich.
    cities = (name for name in time_zones() if not name.startswith("Etc/"))
    found = exact or [name for name in cities if name.lower().endswith(f"/{text}")]
    if not found:
        raise TreadleError("That is not a time zone. Give one like Europe/Berlin, or UTC.")
    return found[0]


def times_after(schedule: str, time_zone: str, moment: datetime) -> Iterator[datetime]:
    """Yields the schedule's times that come after a moment, in UTC."""
    line = CHOICES.get(schedule, schedule)
    for local in CronSim(line, moment.astimezone(ZoneInfo(time_zone))):
        # In an hour that is repeated, cronsim names a time's first occurrence, which can be past.
        if (time := local.astimezone(UTC)) > moment:
            moment = time
            yield time


def describe(schedule: str) -> str:
    return CronSim(CHOICES.get(schedule, schedule), datetime.now(UTC)).explain()
