import pytest
from django.http import QueryDict

from webapp.pages.forms import MessageForm, TaskForm
from webapp.providers.models import Provider
from webapp.repos.models import Repository
from webapp.threads import record
from webapp.threads.models import Status, Thread

NO_MODEL = {"model": ["That one is no longer offered. Choose another."]}
NO_REPOSITORY = {
    "repository": ["Select a valid choice. That choice is not one of the available choices."]
}


@pytest.fixture
def fields(repository, provider):
    chosen = {"repository": repository.pk, "model": provider.models.first().pk}
    return chosen | {"prompt": "Go", "mode": "workspace-write", "policy": "never"}


def test_a_task_and_a_follow_up_take_few_queries(
    client, member, fields, django_assert_max_num_queries
):
    client.force_login(member)
    with django_assert_max_num_queries(27):
        address = client.post("/tasks/", fields)["HX-Redirect"]
    record.end_turn(Thread.objects.get(), Status.CANCELLED)
    with django_assert_max_num_queries(25):
        assert client.post(f"{address}message/", {"prompt": "More"}).status_code == 204
    thread = Thread.objects.get()
    assert (thread.status, thread.last_event, thread.events.count()) == (Status.QUEUED, 3, 3)


@pytest.mark.parametrize("change", [{}, {"detached": True}, {"ready": False}, {"limited": True}])
def test_the_form_takes_just_the_repositories_that_it_offers(
    change, fields, repository, team, owner, member, admin
):
    repository.members.add(admin)
    Repository.objects.update(**change)
    for user in (owner, member, admin):
        is_offered = not change or ("limited" in change and user != member)
        form = TaskForm(fields, user, team)
        assert (repository in form.repositories) == is_offered
        assert form.errors == ({} if is_offered else NO_REPOSITORY)


def test_the_form_refuses_another_teams_choices_and_what_is_no_id(fields, owner, team, outsider):
    theirs = outsider.memberships.get().team
    assert TaskForm(fields, outsider, theirs).errors == NO_MODEL | NO_REPOSITORY
    for given in ("x", "0", "-1", " ", "9" * 30):
        form = TaskForm(fields | {"repository": given, "model": given}, owner, team)
        assert form.errors == NO_MODEL | NO_REPOSITORY


def test_a_task_keeps_its_own_model_though_no_new_task_can_have_it(start, fields, owner, team):
    thread = start()
    Provider.objects.update(source=Provider.Source.SAMPLE)
    assert MessageForm(QueryDict(f"model={thread.model_id}"), thread).is_valid()
    assert TaskForm(fields, owner, team).errors == NO_MODEL
