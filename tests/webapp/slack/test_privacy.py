import pytest

from agent_worker.events import Approval
from tests.support.slack import GENERAL, controls, shown
from webapp.accounts.models import Team
from webapp.repos.actions import limit_repository
from webapp.repos.models import Repository
from webapp.slack import periodic
from webapp.slack.status import HIDDEN
from webapp.threads import record
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.zdr import set_repository_zdr, turn_on_zdr
from webapp.threads.models import Thread

NOTHING = shown(HIDDEN)


def sent_to(slack, channel):
    return str([body for _, body in slack.calls if body.get("channel") == channel])


@pytest.mark.parametrize("why", ["limited", "zdr", "shared", "invited"])
def test_a_channel_never_gets_what_it_may_not_see(
    why, slack, ask, settle, owner, member, repository, provider
):
    if why == "limited":
        limit_repository(owner, repository, limited=True, members=[member])
    elif why == "zdr":
        type(provider).objects.update(zdr_approved=True)
        Team.objects.update(zdr=True)
    else:
        flag = "is_ext_shared" if why == "shared" else "is_pending_ext_shared"
        slack.channels[GENERAL][flag] = True
    _, thread = ask("Merger plans")
    record.ask(thread, Approval(key="1-1", title="cat merger"))
    settle()
    assert shown(*slack.posted()) == NOTHING
    for word in ("erger", repository.name, str(thread.pk), "Needs approval"):
        assert word not in sent_to(slack, GENERAL)
    (direct,) = slack.told("U0MEMBER")
    assert str(thread.pk) in controls(direct)["Open the task"][0]["url"]
    if why == "zdr":
        assert shown(direct) == "Needs approval\nOpen the task"
        assert "erger" not in str(slack.calls)
    else:
        assert "cat merger" in shown(direct)


def test_a_message_is_emptied_when_its_task_stops_suiting_the_channel(
    slack, ask, settle, owner, member, team, repository
):
    def is_shown(title):
        settle()
        return title in str(slack.posted())

    one, two, three = (ask(title)[1] for title in ("First", "Second", "Third"))
    assert all(map(is_shown, ("First", "Second", "Third")))
    turn_on_zdr(member, one)
    assert not is_shown("First")
    slack.troubles["chat.update"] = ["edit_window_closed"]
    erase_thread(owner, two)
    assert not is_shown("Second")
    assert len(slack.posted()) == 2

    library = Repository.objects.create(team=team, name="library", url="/library")
    three.references.create(repository=library)
    Thread.objects.filter(pk=three.pk).update(has_references=True)
    limit_repository(owner, library, limited=True, members=[])
    assert not is_shown("Third")
    assert "Third" not in str(slack.told("U0MEMBER"))  # The member may no longer see it either.

    other = slack.add_channel("G0PRIVATE", "groups")
    ask("Fourth", channel=other)
    slack.share(other)
    settle()
    assert shown(*slack.posted(other)) == NOTHING

    invited = slack.add_channel("C0INVITED")
    ask("Sooner", channel=invited)
    slack.channels[invited]["is_pending_ext_shared"] = True
    periodic.check_sharing()
    settle()
    assert shown(*slack.posted(invited)) == NOTHING

    ask("Fifth")
    limit_repository(owner, repository, limited=True, members=[member])
    assert not is_shown("Fifth")
    assert "Fifth" in shown(slack.told("U0MEMBER")[-1])
    set_repository_zdr(owner, repository, True)
    settle()
    assert "Fifth" not in str(slack.told("U0MEMBER"))
