import pytest
from django.core.exceptions import PermissionDenied
from django.urls import reverse

from agent_worker.errors import TreadleError
from webapp.accounts.models import AuditEntry, Role, User
from webapp.pages import urls
from webapp.repos.actions import check_repository, limit_repository
from webapp.repos.models import usable_repositories
from webapp.threads import actions
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.forking import fork_thread
from webapp.threads.models import visible_threads


def test_only_those_listed_admins_and_bots_see_it(
    client, team, owner, member, viewer, outsider, repository, start
):
    start()
    bot = User.objects.create_user("bot@example.test", is_bot=True)
    team.memberships.create(user=bot, role=Role.MEMBER)
    client.force_login(owner)
    address = reverse("repository_limit", args=[repository.pk])
    client.post(address, {"limited": "on", "members": [viewer.pk]})
    client.post(address, {"limited": "on", "members": [outsider.pk]})
    everyone = (owner, member, viewer, outsider, bot)
    assert [each for each in everyone if visible_threads(each)] == [owner, viewer, bot]
    assert [each for each in everyone if usable_repositories(each, team)] == [owner, viewer, bot]
    entry = AuditEntry.objects.get(action="repository.access_changed")
    assert entry.details == {"limited": True, "members": [viewer.email]}
    with pytest.raises(TreadleError, match="people of its team"):
        limit_repository(owner, repository, limited=True, members=[outsider])


def test_someone_left_out_loses_even_their_own_tasks(client, owner, member, repository, provider):
    model = provider.models.first()
    thread = actions.start_thread(member, repository, model, "A private matter")
    limit_repository(owner, repository, limited=True, members=[])
    for attempt in (
        lambda: actions.start_thread(member, repository, model, "Do it"),
        lambda: actions.send_message(member, thread, "More"),
        lambda: actions.stop_turn(member, thread),
        lambda: fork_thread(member, thread, 1),
        lambda: erase_thread(member, thread),
        lambda: check_repository(member, repository),
    ):
        with pytest.raises(PermissionDenied, match="limited"):
            attempt()
    client.force_login(member)
    home = client.get("/").text
    assert "private matter" not in home
    assert repository.name not in home
    for route in urls.urlpatterns:
        if str(route.pattern).startswith("tasks/<"):
            given = dict.fromkeys(route.pattern.converters, 1) | {"pk": thread.pk}
            address = reverse(route.name, kwargs=given)
            answers = {client.get(address).status_code, client.post(address).status_code}
            assert answers - {405} == {404}, address


def test_it_lends_its_credential_only_to_a_repository_as_narrow(team, owner, member, viewer):
    library, app = (
        team.repositories.create(name=name, url=f"https://forge.test/{name}", ready=True)
        for name in ("library", "app")
    )

    def lends():
        return library.url in [remote.url for remote in app.submodule_routes().attached]

    assert lends()
    limit_repository(owner, library, limited=True, members=[member])
    assert not lends()
    limit_repository(owner, app, limited=True, members=[member, viewer])
    assert not lends()
    limit_repository(owner, app, limited=True, members=[member])
    assert lends()


def test_leaving_the_team_takes_a_person_off_the_list(team, owner, member, repository):
    limit_repository(owner, repository, limited=True, members=[member])
    member.memberships.all().delete()
    team.memberships.create(user=member, role=Role.MEMBER)
    assert not usable_repositories(member, team)
