from datetime import datetime
from itertools import islice

import pytest

from agent_worker.errors import TreadleError
from webapp.saved_tasks import cron


@pytest.mark.parametrize(
    ("line", "after", "times"),
    [
        # Berlin skips 02:00 to 03:00 on 30 March, and repeats that hour on 26 October.
        ("30 2 * * *", "03-29T12:00", ["03-30T01:00", "03-31T00:30"]),
        ("0,30 2,3 * * *", "03-29T12:00", ["03-30T01:00", "03-30T01:30", "03-31T00:00"]),
        ("30 2 * * *", "10-25T12:00", ["10-26T00:30", "10-27T01:30"]),
        ("30 2 * * *", "10-26T01:10", ["10-27T01:30"]),
        ("hourly", "10-25T23:30", ["10-26T00:00", "10-26T01:00", "10-26T02:00"]),
        ("nightly", "10-25T00:00", ["10-25T01:00", "10-26T02:00"]),
    ],
)
def test_a_time_of_day_comes_once_on_the_days_when_clocks_change(line, after, times):
    found = cron.times_after(line, "Europe/Berlin", datetime.fromisoformat(f"2031-{after}Z"))
    assert [f"{each:%m-%dT%H:%M}" for each in islice(found, len(times))] == times


def test_schedules_and_zones_are_read_as_people_type_them():
    typed = {" Nightly ": "nightly", "daily": "nightly", "@daily": "0 0 * * *", "never": ""}
    typed |= {'"30\t6  * * MON\u2013FRI"': "30 6 * * mon-fri", "0 6, 18 * * *": "0 6,18 * * *"}
    typed |= {"0 9 ? * Tuesday,Thurs,Sat-Sun": "0 9 * * tue,thu,sat-7"}
    assert {each: cron.read_schedule(each) for each in typed} == typed
    zones = {"": "UTC", "utc": "UTC", "new york": "America/New_York", "ASIA/TOKYO": "Asia/Tokyo"}
    zones |= {"São Paulo": "America/Sao_Paulo", "Europe / Berlin": "Europe/Berlin"}
    assert {each: cron.read_time_zone(each) for each in zones} == zones


def test_what_is_no_schedule_or_zone_is_refused_with_its_cause():
    causes = {"61 * * * *": "Bad minute", "0 0 30 2 *": "Bad day-of-month", "soon": "five fields"}
    causes |= {"0 0 3 * * *": "five fields", "0 0 */20 2 1#5": "No date", "@reboot": "five fields"}
    causes |= {"*/90 * * * *": "minute field of a cron line can be 60", "0 */36 * * *": "24 at"}
    for typed, cause in causes.items():
        with pytest.raises(TreadleError, match=cause):
            cron.read_schedule(typed)
    for typed in ("Mars/Olympus", "../../etc/passwd", "GMT+2", "localtime"):
        with pytest.raises(TreadleError, match="not a time zone"):
            cron.read_time_zone(typed)
    with pytest.raises(TreadleError, match="Give America/New_York"):
        cron.read_time_zone("EST")
