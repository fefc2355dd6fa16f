import pytest

from tests.support.accounts import logged
from tests.support.model import API_KEY, FakeModel
from webapp.providers.models import Provider

HIDDEN = "hidden-0123456789"


def test_a_provider_is_tested_added_priced_and_removed(root, model, list_as_private):
    new = {"base_url": model.url, "api_key": API_KEY, "models": ["large"]}
    assert "private address" in root.refused("POST", "providers", **new)
    list_as_private(model.url)
    model.pages = {"/v1/models": {"data": [{"id": "large"}, {"id": "small"}]}}
    unnamed = root.post("providers/test", base_url=model.url, api_key=API_KEY)
    assert (unnamed["passed"], unnamed["available_models"]) == (False, ["large", "small"])
    assert root.refused("POST", "providers", **new | {"api_key": HIDDEN}).startswith("422 refused")
    assert not Provider.objects.exists()

    made = root.post("providers", **new, headers={"X-Org": HIDDEN}, zdr_approved=True)
    path = f"providers/{made['id']}"
    assert (made["protocol"], made["headers"], made["has_api_key"]) == (
        "responses",
        ["X-Org"],
        True,
    )
    assert Provider.objects.get().guarded
    assert root.post(f"{path}/test")["models"][0]["name"] == "large"

    large = f"{path}/models/{made['models'][0]['id']}"
    root.ok("PATCH", large, input_price=1.25, output_price="10", context_window=64_000)
    priced = root.ok("PATCH", large, output_price=None)
    changes = {"input_price": "1.2500", "context_window": 64_000, "window": 64_000}
    assert priced.items() >= (changes | {"output_price": None, "base_instructions": ""}).items()
    assert "input_price" in root.refused("PATCH", large, input_price=-1)
    assert "within its window" in root.refused("PATCH", large, compact_at=65_000)

    changed = root.ok("PATCH", path, models=["large", "small"])
    assert changed | {"models": []} == made | {"models": []}
    assert changed["models"][0] == priced
    assert logged("provider.changed")[0].details == {"changed": ["models"], "token": "Test"}
    listed = root.send("GET", "providers").text
    assert not any(secret in listed for secret in (API_KEY, HIDDEN))
    assert root.send("DELETE", path).status_code == 204
    assert (root.get("providers")["items"], Provider.objects.get().api_key) == ([], "")


def test_a_stored_secret_goes_only_where_it_went(root, provider, list_as_private):
    Provider.objects.update(headers={"X-Org": HIDDEN}, zdr_approved=True, protocol="chat")
    path, before = f"providers/{provider.pk}", Provider.objects.values().get()
    with FakeModel() as other:
        list_as_private(other.url)
        for change in (
            {"base_url": other.url},
            {"base_url": f"{provider.base_url}/another-tenant"},
            {"headers": {"X-Target": "elsewhere"}},
            {"query": {"target": "elsewhere"}},
        ):
            assert "Send the key again" in root.refused("PATCH", path, **change)
            assert "Send the key again" in root.refused("POST", f"{path}/test", **change)
            assert "Send X-Org again" in root.refused("PATCH", path, **change, api_key="new")
        moved = {"base_url": other.url, "api_key": None, "headers": {"x-org": None}, "test": False}
        assert "zdr_approved" in root.refused("PATCH", path, **moved)
        assert "api_key" in root.refused("PATCH", path, api_key=" ")
        assert Provider.objects.values().get() == before
        root.ok("PATCH", path, **moved, zdr_approved=False, protocol="chat")
    now = Provider.objects.get()
    assert (now.api_key, now.headers, now.guarded, now.protocol) == ("", {}, True, "chat")


def test_a_token_gets_nothing_that_is_the_servers(root, provider, model, settings):
    variables = {"openai_base_url": model.url, "openai_api_key": API_KEY}
    settings.CONFIG = settings.CONFIG.model_copy(update=variables)
    assert not root.post("providers", base_url=model.url, models=["m"], test=False)["has_api_key"]
    path, stored = f"providers/{provider.pk}", Provider.objects.filter(pk=provider.pk)
    stored.update(source="environment")
    assert "environment" in root.refused("PATCH", path, headers={"X-To": "there"}, api_key="a")
    stored.update(entra_id=True)
    assert "instance admin" in root.refused("POST", f"{path}/test")


def test_a_key_in_the_address_is_hidden_and_survives_being_sent_back(root, provider):
    address = f"{provider.base_url}?key={HIDDEN}"
    Provider.objects.update(base_url=address, query={"code": HIDDEN})
    shown = root.get(path := f"providers/{provider.pk}")
    assert HIDDEN not in str(shown)
    root.ok("PATCH", path, base_url=shown["base_url"], zdr_approved=True)
    now = Provider.objects.get()
    assert (now.base_url, now.query, now.guarded) == (address, {"code": HIDDEN}, False)


def test_a_key_in_the_query_goes_only_where_it_went(root, provider, list_as_private):
    Provider.objects.update(api_key="", query={"code": HIDDEN})
    path = f"providers/{provider.pk}"
    with FakeModel() as other:
        list_as_private(other.url)
        moved = {"base_url": other.url}
        for change in (moved, {"headers": {"X-Target": "there"}}, {"query": {"target": "there"}}):
            assert "Send code again" in root.refused("PATCH", path, **change, test=False)
            assert "Send code again" in root.refused("POST", f"{path}/test", **change)
        address = f"{other.url}?key={HIDDEN}"
        settled = {"test": False, "zdr_approved": False}
        shown = root.ok("PATCH", path, base_url=address, query={"code": None}, **settled)
        for change in ({"base_url": shown["base_url"] + "&a=b"}, {"headers": {"X-To": "there"}}):
            assert "its query's values" in root.refused("PATCH", path, **change, **settled)
    assert Provider.objects.values_list("base_url", "query").get() == (address, {})


@pytest.mark.parametrize("headers", [{"#a": "b"}, {"a: b": "c"}, {"a": "b\r\nc: d"}])
def test_a_malformed_header_is_refused(root, model, headers):
    new = {"base_url": model.url, "models": ["m"], "test": False}
    assert "headers:" in root.refused("POST", "providers", **new, headers=headers)
