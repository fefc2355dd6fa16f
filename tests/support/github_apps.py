"""The fake GitHub's manifest flow, signing keys, and the commits that it signs for an App."""

import json
import secrets
from urllib.parse import parse_qsl, urlencode, urlsplit

from agent_worker.workspace.git import git
from tests.support import github_spec
from tests.support.github_api import REPO, route
from tests.support.github_state import Refusal
from webapp.lib.ssh_keys import new_key_pair

_MANIFEST_FIELDS = {
    *("name", "url", "hook_attributes", "redirect_url", "callback_urls", "setup_url"),
    *("description", "public", "default_events", "default_permissions"),
    *("request_oauth_on_install", "setup_on_update"),
}


def register(hub, address, form):
    """Does what GitHub's page does with a manifest. Returns where the browser goes next."""
    url, manifest = urlsplit(address), json.loads(dict(parse_qsl(form))["manifest"])
    assert url.path.endswith("/settings/apps/new")
    assert {"url"} <= manifest.keys() <= _MANIFEST_FIELDS
    assert len(manifest["name"]) <= 34
    known = github_spec.description()["components"]["schemas"]["app-permissions"]["properties"]
    for name, level in manifest["default_permissions"].items():
        assert level in known[name]["enum"]
    app = hub.app(manifest["name"].lower().replace(" ", "-"))
    app.manifest, app.permissions = manifest, manifest["default_permissions"]
    app.events, app.hook = manifest.get("default_events", []), None
    if "hook_attributes" in manifest:
        app.hook = {"url": manifest["hook_attributes"]["url"], "secret": secrets.token_hex(20)}
    hub.codes[code := secrets.token_hex(20)] = app
    return f"{manifest['redirect_url']}?{urlencode(dict(parse_qsl(url.query), code=code))}"


def install_everywhere(hub, address):
    """Does what an App's installation page does. Returns where the browser goes next."""
    slug = address.split("/")[2]
    app = next(each for each in hub.apps.values() if each.account.login == f"{slug}[bot]")
    for name in hub.repos:
        hub.install(app, name)
    return f"{app.manifest['setup_url']}?installation_id=1&setup_action=install"


@route("GET", "/meta", needs="nothing")
def _meta(call):
    return {}


@route("POST", "/app-manifests/{code}/conversions", 201, "nothing")
def _convert(call):
    if not (app := call.hub.codes.pop(call.path["code"], None)):
        raise Refusal(404, "Not Found")
    slug = app.account.login.removesuffix("[bot]")
    made = {"id": int(app.id), "slug": slug, "html_url": f"{call.hub.url}/github-apps/{slug}"}
    return made | {"pem": app.key, "webhook_secret": app.hook and app.hook["secret"]}


@route("GET", "/users/{username}/ssh_signing_keys")
def _signing_keys(call):
    return call.page([{"key": key} for key in call.hub.signing_keys.get(call.path["username"], [])])


@route("POST", REPO + "/git/trees", 201, "write")
def _make_tree(call):
    lines = "".join("{mode} {type} {sha}\t{path}\0".format(**each) for each in call.body["tree"])
    return {"sha": git(call.repo.folder, "mktree", "-z", stdin=lines.encode()).decode().strip()}


@route("POST", REPO + "/git/commits", 201, "write")
def _make_commit(call):
    """Signs as GitHub's documents say: for an App that names no author. The key is an SSH one."""
    hub, account, body = call.hub, call.account, call.body
    signs = bool(hub.signs and call.installation and not body.keys() & {"author", "committer"})
    env = {"GIT_AUTHOR_NAME": account.login, "GIT_COMMITTER_NAME": "GitHub"}
    env["GIT_AUTHOR_EMAIL"] = f"{account.id}+{account.login}@users.noreply.127.0.0.1"
    env["GIT_COMMITTER_EMAIL"] = "noreply@127.0.0.1"
    argv = ["-c", "gpg.format=ssh", "commit-tree", body["tree"]]
    argv += [part for parent in body["parents"] for part in ("-p", parent)]
    if signs:
        (key := hub.root / "web-flow").touch(0o600)
        key.write_text(new_key_pair()[0])
        argv.append(f"--gpg-sign={key}")
    sha = git(call.repo.folder, *argv, stdin=body["message"].encode(), env=env).decode().strip()
    return {"sha": sha, "verification": {"verified": signs, "reason": ["unsigned", "valid"][signs]}}


@route("POST", REPO + "/git/refs", 201, "write")
def _make_ref(call):
    git(call.repo.folder, "update-ref", call.body["ref"], call.body["sha"])
    return {"ref": call.body["ref"], "object": {"sha": call.body["sha"]}}
