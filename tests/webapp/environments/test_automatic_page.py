"""What an admin sees of an automatic setup and can do with it, on a stored report."""

from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from agent_worker.environment.definition import Definition, Service
from tests.support.api import Api
from tests.support.git import commit
from tests.support.pages import Page
from webapp.environments.effective import effective_environment
from webapp.environments.models import AutomaticSetup, Environment, environment_of
from webapp.environments.report import CheckProof, Report, SetupProof
from webapp.repos.models import Repository

FOUND = Definition(
    setup_script="for a in b; do\n  :\ndone\nfor c in d; do\n  :\ndone",
    checks="make <b>test</b>",
    services=[Service(name="postgresql", database="shop")],
    runtimes={"python": ">=3.12", "uv": ""},
    variables={"A": 'b "c"'},
)


@pytest.fixture
def store(repository):
    def run(verdict="passed", **more):
        Environment.objects.update_or_create(repository=repository, defaults={"automatic": "on"})
        proof = SetupProof(checks=[CheckProof(command=FOUND.checks, verdict=verdict, tail="<i>x")])
        fields = {"origin": "detected", "found": FOUND, "proof": proof} | more
        report = Report(commit="c" * 40, at=timezone.now(), **fields).model_dump_json()
        AutomaticSetup.objects.update_or_create(
            repository=repository, defaults={"report_json": report}
        )

    return run


@pytest.fixture
def address(client, admin, repository):
    client.force_login(admin)
    return f"/repositories/{repository.pk}/environment/"


def typed(response, address):
    """Returns what the page's form sends if no button is named."""
    fields = Page(response).form(address).fields
    return {k: v for k, v in fields.items() if k not in ("suggest", "edit", "do", "keep", "allow")}


def test_edit_fills_the_form_and_saving_it_loses_nothing(client, address, repository, store):
    store()
    page = client.get(address)
    assert "make &lt;b&gt;test" in page.text
    assert "<i>x" not in page.text
    filled = client.post(address, typed(page, address) | {"edit": ""})
    assert effective_environment(repository).origin == "detected"
    assert client.post(address, typed(filled, address)).status_code == 302
    saved = effective_environment(repository)
    assert (saved.origin, saved.definition) == ("saved", FOUND)


def test_suggest_adds_to_what_is_typed_only_once(client, address, origin):
    commit(origin, {"web/package.json": '{"scripts": {"test": "node --test"}}'})
    form = typed(client.get(address), address) | {"checks": "mine", "suggest": ""}
    once = typed(client.post(address, form), address)
    assert once["checks"].splitlines()[0] == "mine"
    assert ("npm" in once["setup_script"], once["runtimes"]) == (True, "node")
    again = typed(client.post(address, once | {"suggest": ""}), address)
    assert (again["checks"], again["setup_script"]) == (once["checks"], once["setup_script"])


def test_only_the_working_setup_that_was_seen_is_kept(client, address, repository, store):
    store()
    seen = client.get(address).context["overview"].version
    store(found=FOUND.model_copy(update={"setup_script": "another"}))
    refused = client.post(f"{address}automatic/", {"keep": seen}, follow=True)
    assert "has changed since you saw it" in refused.text
    store("not_started")
    assert "that works" in client.post(f"{address}automatic/", {"keep": seen}, follow=True).text
    assert not environment_of(repository).is_saved


def test_a_repaired_script_stays_within_a_limit_that_is_set_later(repository, store):
    store(origin="repaired", repaired=FOUND, repair_hosts=["a.example.test", "b.test:8443"])
    Environment.objects.update(repair_hosts=["c.test"], secrets={"TOKEN": "a-long-secret"})
    environment = effective_environment(repository)
    assert environment.setup_hosts == ("a.example.test", "b.test:8443", "c.test")
    assert environment.setup_secrets == {}
    Environment.objects.update(setup_network="list", setup_hosts=["*.example.test", "d.test"])
    assert effective_environment(repository).setup_hosts == ("a.example.test",)


def test_only_an_admin_steers_it_and_only_to_a_wanted_host(admin, member, repository, store):
    store("not_started", wanted_hosts=["a.test"])
    path = f"repositories/{repository.pk}/environment/automatic"
    assert Api(member).refused("GET", path).startswith("403")
    assert Api(member).refused("POST", path, action="off").startswith("403")
    assert "No repair is waiting" in Api(admin).refused("POST", path, action="allow", host="b.test")
    Environment.objects.update(setup_network="off")
    assert Api(admin).get(path)["wanted_hosts"] == []


def test_an_upgrade_leaves_it_off_where_an_admin_chose_more_than_hosts(team):
    rows = [
        {"agent_network": "list", "agent_hosts": ["a.test"], "setup_network": "off"},
        {"checks": "make", "image": "ours"},
        {"image": "ours"},
        {"secrets": {"TOKEN": "a-long-secret"}},
    ]
    for number, fields in enumerate(rows):
        repository = Repository.objects.create(team=team, url=f"/{number}")
        Environment.objects.create(repository=repository, **fields)
    import_module("webapp.environments.migrations.0005_keep_chosen_environments").keep(apps, None)
    chosen = Environment.objects.order_by("pk").values_list("automatic", flat=True)
    assert list(chosen) == ["default", "default", "off", "off"]
