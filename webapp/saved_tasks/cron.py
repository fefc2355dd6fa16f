"""Reads schedules and time zones as people type them, and works out the times of runs."""

import re
import unicodedata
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
# The time zone database keeps these on winter time all year, which few who type them mean.
_WITHOUT_SUMMER = {
    "EST": "America/New_York, or America/Panama",
    "MST": "America/Denver, or America/Phoenix",
}
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_DAY_NAME = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)(?:(?:s|nes|rs|ur)?days?|s|rs?)\b")
_LONGEST_STEPS = {"minute": 60, "hour": 24, "day-of-month": 31, "month": 12, "day-of-week": 7}
_HOW = f"Give a cron line of five fields, such as 30 6 * * mon-fri, or one of {', '.join(CHOICES)}."


def read_schedule(typed: str) -> str:
    """Returns one of `CHOICES`, a cron line, or "" for no schedule."""
    text = " ".join(typed.strip().strip(_QUOTES).lower().replace("\u2013", "-").split())
    text = {"daily": "nightly", "never": "", "none": ""}.get(text, text).replace(", ", ",")
    if not text or text in CHOICES:
        return text
    line = _MACROS.get(text, text)
    # cronsim would take a sixth field for seconds, where other programs mean a year.
    if len(line.split()) != 5 or len(line) > 200:
        raise TreadleError(f"That is not a schedule. {_HOW}")
    line = _DAY_NAME.sub(r"\1", line).replace("?", "*")
    line = re.sub(r"(?<=mon|tue|wed|thu|fri|sat)-sun", "-7", line)  # Its name stands for 0.
    _check_steps(line)
    try:
        next(CronSim(line, datetime.now(UTC)))
    except CronSimError as error:
        raise TreadleError(f"{error} in the cron line. {_HOW}") from None
    except StopIteration:
        raise TreadleError("No date matches that cron line.") from None
    return line


def _check_steps(line: str) -> None:
    """Refuses a step such as */90 for minutes, which cron would quietly take as every hour."""
    for field, (name, most) in zip(line.split(), _LONGEST_STEPS.items(), strict=True):
        if any(int(step) > most for step in re.findall(r"/([0-9]+)", field)):
            raise TreadleError(f"A step in the {name} field of a cron line can be {most} at most.")


@cache
def time_zones() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory", *_WITHOUT_SUMMER})


def read_time_zone(typed: str) -> str:
    """Returns a zone's name, given in any case or as its city alone."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", typed))  # No accents.
    text = "_".join(plain.strip().strip(_QUOTES).lower().split()).replace("_/_", "/") or "utc"
    if meant := _WITHOUT_SUMMER.get(text.upper()):
        raise TreadleError(f"{text.upper()} can mean two zones. Give {meant} for no summer time.")
    exact = [name for name in time_zones() if name.lower() == text]
    # Not by the last part of Etc/GMT+2, which is two hours behind Greenwich.
    cities = (name for name in time_zones() if not name.startswith("Etc/"))
    found = exact or [name for name in cities if name.lower().endswith(f"/{text}")]
    found.sort(key=lambda name: not name.startswith("US/"))  # "Pacific" is also in Canada/.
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
