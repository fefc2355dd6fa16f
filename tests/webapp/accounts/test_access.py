"""Calls every URL and websocket as everyone, and holds the answers to routes.txt."""

import re
import shutil
from pathlib import Path

import pytest
from allauth.socialaccount.models import SocialAccount
from asgiref.sync import async_to_sync
from asgiref.testing import ApplicationCommunicator
from django.conf import settings
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse
from django.urls.resolvers import RegexPattern

from agent_worker.events import AgentMessage, Attachment
from agent_worker.scripted.replies import say
from tests.support.api import Api
from tests.support.pages import Page
from tests.support.sso import IdentityProvider
from webapp.accounts.actions.invitations import invite
from webapp.accounts.actions.owner import UNCLAIMED_EMAIL, first_admin_path
from webapp.accounts.actions.tokens import create_token
from webapp.accounts.links import sign_in_path
from webapp.accounts.models import Membership, Role, Team, Token, User
from webapp.api.v1 import api as v1
from webapp.asgi import application
from webapp.config import Config
from webapp.evals.models import Eval
from webapp.forges.models import Connection
from webapp.pages.consumers import FORBIDDEN
from webapp.pages.urls import websockets
from webapp.saved_tasks.models import SavedTask
from webapp.slack.actions import Link, link_token
from webapp.threads import record

LINES = Path(__file__).with_name("routes.txt").read_text().splitlines()
ROWS = [line.split(maxsplit=3) for line in LINES if line and not line.startswith("#")]
TABLE = [row for row in ROWS if len(row) == 2]
OPERATIONS = [(*row, "")[:4] for row in ROWS if len(row) > 2]
ROUTES = URLResolver(RegexPattern("^/"), [*get_resolver().url_patterns, *websockets])
CONTENT = "Only for this team"
# Their searches are of the whole instance, or of a forge that the address names.
NO_TEAM = {"/accounts/people/", "/forges/{forge}/link/"}

# Each of these is an admin of a team of their own.
STRANGERS = {"outsider", "instance admin"}
MAY = {
    "anyone": {"anonymous", "viewer", "member", "admin"} | STRANGERS,
    "person": {"viewer", "member", "admin"} | STRANGERS,
    "viewer": {"viewer", "member", "admin"},
    "member": {"member", "admin"},
    "admin": {"admin"},
    "holder": {"member"},
    "author": {"member", "admin"},
    "instance": {"instance admin"},
}


@transaction.atomic
def _attach_picture(thread):
    picture = Attachment(target="a.png", name="a.png", id=thread.write_file(b"\x89PNG\r\n\x1a\n"))
    record.add_events(record.lock(thread), [AgentMessage(text="![](a.png)", attachments=[picture])])
    return picture.id


@pytest.fixture
def people(viewer, member, admin, outsider):
    root = User.objects.create_user("root@example.test", is_superuser=True)
    Membership.objects.create(team=Team.objects.create(name="Root"), user=root, role=Role.ADMIN)
    cast = {"viewer": viewer, "member": member, "admin": admin, "outsider": outsider}
    return {"anonymous": None, "instance admin": root} | cast


@pytest.fixture
def thread(start, work, model, member):
    model.will([say("Done.")])
    thread = work(start(CONTENT))
    thread.created_by = member
    thread.save()
    return thread


@pytest.fixture
def objects(owner, team, admin, member, repository, provider, thread, settings, monkeypatch):
    """All of them are the team's, and those that a person can own are the member's."""
    invitation, secret = invite(owner, team, Role.MEMBER)
    create_token(member, team, "CI", "read")
    User.objects.create_user(UNCLAIMED_EMAIL)
    with IdentityProvider() as idp:
        for name, value in idp.variables().items():
            monkeypatch.setenv(name, value)
        settings.SOCIALACCOUNT_PROVIDERS = Config().sso_providers()
        forge = Connection.objects.create(team=team, kind="gitea", url=idp.url, token="token")
        webhook = team.webhooks.create(name="CI", url=idp.url, secret="whsec_c2VjcmV0")
        slack = team.slack_connections.create()
        yield {
            "webhook": webhook.pk,
            "message": webhook.deliveries.create(type="webhook.test").message_id,
            "forge": forge.pk,
            "slack_link": link_token(Link(slack.pk, member.pk, "U1", "Member")),
            "hook": forge.hook_name,
            "note": thread.notes.create(author=admin, sealed_text=thread.key.seal("Seen")).pk,
            "step": 1,
            "team": team.pk,
            "user": member.pk,
            "membership": member.memberships.get().pk,
            "invitation": invitation.pk,
            "invitation_secret": secret,
            "first_admin": first_admin_path().split("/")[-2],
            "sign_in_link": sign_in_path(owner).split("/")[-2],
            "token": Token.objects.get().pk,
            "social_account": SocialAccount.objects.create(user=member, provider="oidc").pk,
            "repository": repository.pk,
            "provider": provider.pk,
            "model": provider.models.first().pk,
            "thread": thread.pk,
            "saved": SavedTask.objects.create(
                team=team, owner=member, name=CONTENT, prompt=CONTENT, webhook_scheme="hmac"
            ).pk,
            "eval": Eval.objects.create(
                team=team,
                repository=repository,
                created_by=member,
                payer=member,
                wanted=1,
                search=thread,
            ).pk,
            "image": _attach_picture(thread),
        }


def all_routes(resolver=ROUTES, prefix=""):
    for each in resolver.url_patterns:
        route = prefix + str(each.pattern).removeprefix("^")
        yield from all_routes(each, route) if isinstance(each, URLResolver) else [route]


def addresses(pattern, objects):
    """Pairs of a route and an address of it."""
    if not pattern.endswith("*"):
        address = pattern.format(**objects)
        return [(ROUTES.resolve(address.partition("?")[0]).route.removeprefix("^"), address)]
    below = [route for route in all_routes() if f"/{route}".startswith(pattern[:-1])]
    filled = [re.sub(r"\(\?P<\w+>(\w+).*?\)", r"\1", route).rstrip("$") for route in below]
    return [(r, "/" + re.sub(r"<.*?>", "1", at)) for r, at in zip(below, filled, strict=True)]


def request(client, session, method, address):
    """Whether it was let in, and the body."""
    client.cookies.clear()
    client.cookies[settings.SESSION_COOKIE_NAME] = session
    with transaction.atomic():
        response = client.generic(method, address)
        transaction.set_rollback(True)
    assert response.status_code < 500, address
    sent_to_sign_in = "/login/?next=" in response.get("Location", "")
    let_in = not (sent_to_sign_in or response.status_code in (403, 404, 405))
    return let_in, "" if response.streaming else response.content.decode(errors="replace")


@async_to_sync
async def listen(session, address):
    cookie = f"{settings.SESSION_COOKIE_NAME}={session}".encode()
    headers = [(b"host", b"localhost"), (b"origin", b"http://localhost"), (b"cookie", cookie)]
    scope = {"type": "websocket", "path": address, "query_string": b"", "headers": headers}
    socket = ApplicationCommunicator(application, scope)
    await socket.send_input({"type": "websocket.connect"})
    await socket.receive_output(30)
    first = await socket.receive_output(30)
    await socket.send_input({"type": "websocket.disconnect", "code": 1000})
    await socket.wait(30)
    return first.get("code") != FORBIDDEN, first.get("text", "")


def attempt(client, session, address, methods):
    """Whether any of the methods was let in, and all that was said."""
    if address.startswith("/ws/"):
        return listen(session, address)
    said = ""
    for method in methods:
        let_in, body = request(client, session, method, address)
        said += body
        if let_in:
            break
    return let_in, said


def may(name, level, pattern):
    in_own_team = level in ("viewer", "member", "admin") and "{" not in pattern
    return name in MAY[level] or (name in STRANGERS and in_own_team)


def test_every_route_lets_in_only_those_it_is_for(people, objects, settings, tmp_path):
    walk = [(*line, *found) for line in TABLE for found in addresses(line[1], objects)]
    known = [found for row in ROWS for found in addresses(row[1], objects)]
    unknown = set(all_routes()) - {route for route, _ in known}
    unknown -= {"api/", "api/v1/"}  # These answer 404 to everyone.
    assert not unknown, "Give each a line in routes.txt."
    # It would move every request to another thread and back.
    settings.MIDDLEWARE = [each for each in settings.MIDDLEWARE if "servestatic" not in each]
    files = shutil.copytree(settings.MEDIA_ROOT, tmp_path / "storage")
    wrong = []
    for name, person in people.items():
        client, session = Client(), ""
        if person:
            client.force_login(person)
            session = client.session.session_key
        for level, pattern, _, address in walk:
            allowed, is_group = may(name, level, pattern), pattern.endswith("*")
            if is_group and name not in ("anonymous", "admin"):
                continue
            let_in, said = attempt(client, session, address, ["GET"] + ["POST"] * (not is_group))
            if let_in != allowed:
                wrong.append(f"{name} is {'refused' if allowed else 'let in'} at {address}")
            if name not in MAY["viewer"] and CONTENT in said:
                wrong.append(f"{name} sees the team's task at {address}")
            if let_in and level == "author":  # Erasing deletes files, which no rollback restores.
                shutil.copytree(files, settings.MEDIA_ROOT, dirs_exist_ok=True)
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("route", ["task", "review_task"])
def test_a_link_to_a_task_turns_to_its_team(client, owner, team, outsider, start, route):
    thread, other = start(), outsider.memberships.get().team
    Membership.objects.create(team=other, user=owner, role=Role.ADMIN)
    owner.change(last_team=other)
    client.force_login(owner)
    assert Page(client.get(reverse(route, args=[thread.pk]))).team == str(team.pk)
    assert Page(client.get("/settings/")).team == str(team.pk)


def test_every_page_names_its_team_and_every_route_keeps_to_it(
    objects, owner, team, outsider, settings, tmp_path
):
    other = outsider.memberships.get().team
    Membership.objects.create(team=other, user=owner, role=Role.ADMIN)
    settings.MIDDLEWARE = [each for each in settings.MIDDLEWARE if "servestatic" not in each]
    files = shutil.copytree(settings.MEDIA_ROOT, tmp_path / "storage")
    client, named, forms = Client(), str(team.pk), 0

    def answer(in_use, method, address, **options):
        with transaction.atomic():
            owner.change(last_team=in_use)
            client.force_login(owner)
            response = getattr(client, method)(address, **options)
            transaction.set_rollback(True)
        shutil.copytree(files, settings.MEDIA_ROOT, dirs_exist_ok=True)
        return response

    for level, pattern in TABLE:
        if level == "anyone" or pattern.startswith(("/ws/", "/admin/")):
            continue
        address, method = pattern.format(**objects), "get"
        stale = {"headers": {"X-For-Team": named}}
        if (expected := answer(team, method, address)).status_code == 405:
            method, stale = "post", {"data": {"for_team": named}}
            expected = answer(team, method, address, data={"nothing": ""})
        response = answer(other, method, address, **stale)
        assert response.status_code == expected.status_code, address
        page = Page(response)
        assert page.team in (None, named), address
        for form in page.forms:
            if form.method == "post" or (form.method == "get" and pattern not in NO_TEAM):
                assert form.fields.get("for_team") == named, address
                forms += 1
    assert forms > 100


def test_every_operation_lets_in_only_the_tokens_it_is_for(
    people, objects, origin, settings, tmp_path
):
    paths = v1.get_openapi_schema()["paths"]
    documented = {(re.sub(r"{\w+}", "{}", p), m.upper()) for p in paths for m in paths[p]}
    assert documented == {
        (re.sub(r"{\w+}", "{}", p.partition("?")[0]), m) for _, p, m, _ in OPERATIONS
    }
    settings.MIDDLEWARE = [each for each in settings.MIDDLEWARE if "servestatic" not in each]
    files = shutil.copytree(settings.MEDIA_ROOT, tmp_path / "storage")
    callers = [(name, "write", Api(person).client) for name, person in people.items() if person]
    callers += [(name, "read", Api(people[name], "read").client) for name in ("member", "admin")]
    callers.append(("anonymous", "session", browser := Client()))
    browser.force_login(people["admin"])
    # A token stays with its own team, even if its holder is an admin of this one too.
    Membership.objects.create(team_id=objects["team"], user=people["outsider"], role=Role.ADMIN)
    wrong = []
    for name, scope, client in callers:
        for level, pattern, method, body in OPERATIONS:
            allowed = may(name, level, pattern) and (scope == "write" or method == "GET")
            address, data = pattern.format(**objects), body.replace("ORIGIN", str(origin))
            with transaction.atomic():
                response = client.generic(method, address, data, "application/json")
                transaction.set_rollback(True)
            assert response.status_code < 500, address
            if (response.status_code not in (401, 403, 404, 405)) != allowed:
                wrong.append(f"{name} ({scope}) gets {response.status_code}: {method} {address}")
            if name not in MAY["viewer"] and CONTENT.encode() in response.getvalue():
                wrong.append(f"{name} sees the team's task at {address}")
            if level == "author":
                shutil.copytree(files, settings.MEDIA_ROOT, dirs_exist_ok=True)
    assert not wrong, "\n".join(wrong)
