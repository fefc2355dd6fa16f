from types import SimpleNamespace

import pytest

from webapp.pages.publish_tab import State, state_of

IDLE = {"under_way": False, "has_unrecorded_work": False, "checkpoint": SimpleNamespace(files=1)}
IDLE |= {"can_continue": True}
UNPUBLISHED = {"state": "", "from_fork": False, "fork_refusal": "", "reason": ""}


@pytest.mark.parametrize(
    ("thread", "publication", "state"),
    [
        ({}, {}, State.READY),
        ({"can_continue": False}, {}, State.UNPICKED),
        ({"checkpoint": None}, {}, State.UNCHANGED),
        ({"checkpoint": None}, {"reason": "The push failed."}, State.READY),
        ({"has_unrecorded_work": True}, {}, State.UNRECORDED),
        ({"has_unrecorded_work": True, "under_way": True}, {}, State.WORKING),
        ({"under_way": True}, {"state": "closed"}, State.CLOSED),
        ({}, {"state": "closed", "from_fork": True, "fork_refusal": "No."}, State.FROM_FORK),
        ({}, {"state": "open", "from_fork": True}, State.READY),
        ({}, {"state": "merged", "from_fork": True}, State.MERGED),
        ({}, {"state": "merged", "reason": "The push failed."}, State.READY),
    ],
)
def test_the_tab_shows_the_first_obstacle_to_publishing(thread, publication, state):
    thread, publication = IDLE | thread, UNPUBLISHED | publication
    assert state_of(SimpleNamespace(**thread), SimpleNamespace(**publication)) == state
