"""A team's providers and their models, for admins."""

import json
import re

from django.db import transaction
from ninja import Query, Router, Status

from agent_worker.model.errors import ProviderError
from webapp.accounts.access import SignedInRequest
from webapp.accounts.models import User
from webapp.api.access import managed_team
from webapp.api.forms import as_typed, invalid, patched, require_valid
from webapp.api.paging import Paging, page_of
from webapp.api.schemas import Page
from webapp.api.schemas.providers import (
    NewProvider,
    ProviderChange,
    ProviderInfo,
    ProviderModel,
    ProviderModelChange,
    ProviderSettings,
    ProviderTest,
    TestedModel,
)
from webapp.lib.forms import KEPT
from webapp.providers import actions
from webapp.providers.cleaning import same_origin
from webapp.providers.forms import NOT_REROUTED, UNTESTED, ModelForm, ProviderForm
from webapp.providers.models import Model, Provider, connected_providers

router = Router(tags=["Providers"])

ONE = "/providers/{int:provider_id}"
MODEL = ONE + "/models/{int:model_id}"


@router.get("/providers", response=Page[ProviderInfo])
def list_providers(request: SignedInRequest, paging: Query[Paging]) -> Page[ProviderInfo]:
    rows, cursor = page_of(connected_providers(managed_team(request)), paging, "id")
    return Page[ProviderInfo](items=[_shown(each) for each in rows], next=cursor)


@router.post("/providers", response={201: ProviderInfo})
def add_provider(request: SignedInRequest, body: NewProvider) -> Status[ProviderInfo]:
    """Tests and saves a provider. Its address must be public, or in TREADLE_PRIVATE_HOSTS."""
    return Status(201, _save(request.user, Provider(team=managed_team(request)), body))


@router.post("/providers/test", response=ProviderTest)
def try_new_provider(request: SignedInRequest, body: ProviderSettings) -> ProviderTest:
    """Asks each model at `base_url` for a tool call, and saves nothing."""
    return _test(request.user, Provider(team=managed_team(request)), body)


@router.get(ONE, response=ProviderInfo)
def get_provider(request: SignedInRequest, provider_id: int) -> ProviderInfo:
    return _shown(_provider(request, provider_id))


@router.patch(ONE, response=ProviderInfo)
def change_provider(
    request: SignedInRequest, provider_id: int, body: ProviderChange
) -> ProviderInfo:
    """Changes a provider.

    To change `base_url` or `query`, or to set a header, send its key, headers and query again.
    """
    return _save(request.user, _provider(request, provider_id), body)


@router.delete(ONE, response={204: None})
def remove_provider(request: SignedInRequest, provider_id: int) -> Status[None]:
    """Removes a provider and forgets its key. Its tasks can continue with another model."""
    actions.remove_provider(request.user, _provider(request, provider_id))
    return Status(204, None)


@router.post(ONE + "/test", response=ProviderTest)
def try_provider(
    request: SignedInRequest, provider_id: int, body: ProviderSettings | None = None
) -> ProviderTest:
    """Asks each model for a tool call, with any changes in the body, and saves nothing."""
    return _test(request.user, _provider(request, provider_id), body or ProviderSettings())


@router.get(MODEL, response=ProviderModel)
def get_provider_model(request: SignedInRequest, provider_id: int, model_id: int) -> Model:
    return _provider(request, provider_id).offered().get(pk=model_id)


@router.patch(MODEL, response=ProviderModel)
def change_provider_model(
    request: SignedInRequest, provider_id: int, model_id: int, body: ProviderModelChange
) -> Model:
    """Changes a model's settings or prices. What was already spent is not priced again."""
    models = _provider(request, provider_id).offered()
    with transaction.atomic():
        model = models.select_for_update().get(pk=model_id)
        require_valid(ModelForm(patched(model, body, *ProviderModelChange.model_fields), model))
        actions.save_model(request.user, model)
    return models.get(pk=model_id)


def _provider(request: SignedInRequest, provider_id: int) -> Provider:
    return connected_providers(managed_team(request)).get(pk=provider_id)


def _save(user: User, provider: Provider, body: ProviderChange) -> ProviderInfo:
    form = _valid_form(user, provider, body, test=body.test)
    is_moved = not same_origin(form.cleaned_data["base_url"], provider.base_url)
    if is_moved and provider.zdr_approved and body.zdr_approved is None:
        raise invalid("zdr_approved", f"That was for {provider.name}. Set it for the new host too.")
    to_test = form.models_to_test()
    passed = actions.connect(user, form.connection(), form.cleaned_data["models"], to_test)
    return _shown(provider, *(warning for each in passed.values() for warning in each.warnings))


def _test(user: User, provider: Provider, body: ProviderSettings) -> ProviderTest:
    form = _valid_form(user, provider, body, test=True)
    connection, passed, problem = form.connection(), {}, None
    try:
        passed = actions.try_connection(user, connection, form.cleaned_data["models"])
    except ProviderError as error:
        problem = str(error)
    models = [
        TestedModel(name=name, description=each.description, warnings=each.warnings)
        for name, each in passed.items()
    ]
    return ProviderTest(
        passed=problem is None, problem=problem, models=models, available_models=connection.listed
    )


def _valid_form(
    user: User, provider: Provider, body: ProviderSettings, *, test: bool
) -> ProviderForm:
    """Fills in the page's form with the stored values, and the body's in their place."""
    values: dict[str, object] = {}
    if provider.pk:
        kept = ("base_url", "dialect", "protocol", "zdr_approved")
        values = {name: getattr(provider, name) for name in kept}
        values["models"] = provider.model_names()
    values |= body.model_dump(exclude_none=True)
    if body.base_url == _masked(provider.base_url):
        values["base_url"] = provider.base_url
    values["forget_key"] = "api_key" in body.model_fields_set and body.api_key is None
    named = {name.lower() for name in body.headers}
    headers = {name: KEPT for name in provider.headers if name.lower() not in named}
    pairs = {
        field: {name: value for name, value in merged.items() if value is not None}
        for field, merged in (
            ("headers", headers | body.headers),
            ("query", provider.query | body.query),
        )
    }
    values |= {field: json.dumps(each) for field, each in pairs.items()}
    if not test:
        values[UNTESTED] = True
    require_valid(form := ProviderForm(as_typed(values), user, provider))
    for field, each in pairs.items():
        if misread := each.keys() - form.cleaned_data[field].keys():
            raise invalid(field, f"{min(misread)!r} is not a valid name.")
    _require_query_if_rerouted(provider, body, form)
    if body.protocol:  # The form drops an unchanged one when the server changes.
        form.cleaned_data["protocol"] = body.protocol
    return form


def _require_query_if_rerouted(
    provider: Provider, body: ProviderSettings, form: ProviderForm
) -> None:
    """Treats the query's values as the form treats a key. The page shows them, but not the API."""
    data = form.cleaned_data
    is_same = (data["base_url"], data["query"]) == (provider.base_url, provider.query)
    if is_same and all(value == KEPT for value in body.headers.values() if value is not None):
        return
    if "=***" in (body.base_url or _masked(provider.base_url)):
        raise invalid("base_url", f"{NOT_REROUTED} Send the address with its query's values.")
    if kept := provider.query.keys() - body.query.keys():
        raise invalid("query", f"{NOT_REROUTED} Send {min(kept)} again, or null.")


def _masked(base_url: str) -> str:
    """Hides the values in an address's query, where some servers take their key."""
    return re.sub(r"([?&][^=&]*=)[^&]*", r"\1***", base_url)


def _shown(provider: Provider, *warnings: str) -> ProviderInfo:
    return ProviderInfo(
        id=provider.pk,
        name=provider.name,
        base_url=_masked(provider.base_url),
        dialect=provider.dialect,
        protocol=provider.protocol,
        source=provider.source,
        has_api_key=bool(provider.api_key),
        headers=sorted(provider.headers),
        query=sorted(provider.query),
        entra_id=provider.entra_id,
        zdr_approved=provider.zdr_approved,
        models=provider.offered(),
        warnings=warnings,
    )
