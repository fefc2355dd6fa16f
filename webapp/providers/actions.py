from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import transaction

from agent_worker.errors import TreadleError
from agent_worker.lib.text import clean_text
from agent_worker.model.dialects import guess_dialect
from agent_worker.prompt.instructions import base_instructions
from agent_worker.tools import Toolset
from webapp.accounts.access import require
from webapp.accounts.audit import audit, changed_fields
from webapp.accounts.models import Role, Team, User
from webapp.providers import cleaning
from webapp.providers.connecting import Connection, Passed, store_windows
from webapp.providers.environment import Described, described_provider
from webapp.providers.models import Model, Provider


@transaction.atomic
def save_provider(user: User, provider: Provider, models: list[str]) -> None:
    _require_admin(user, provider)
    old = Provider.objects.filter(pk=provider.pk).first() or Provider()
    old.busy_until = provider.busy_until = None
    changed = changed_fields(old, provider)
    if old.pk and set(old.model_names()) != set(models):
        changed.append("models")
    provider.save()
    provider.models.update(retired=True)
    if (old.base_url, old.dialect) != (provider.base_url, provider.dialect):
        provider.models.update(reported_window=None, assumed_window=None, window_read_at=None)
    for name in models:
        _offer(provider, name)
    verb = "added" if old.pk is None else "changed" if models else "removed"
    if changed:
        audit(user, provider.team, f"provider.{verb}", provider.name, changed=changed)
    _audit_approval(user, provider, old.zdr_approved)


def _audit_approval(user: User | None, provider: Provider, before: bool) -> None:
    if provider.zdr_approved != before:
        verb = "zdr_approved" if provider.zdr_approved else "zdr_withdrawn"
        audit(user, provider.team, f"provider.{verb}", provider.name)


def remove_provider(user: User, provider: Provider) -> None:
    provider.api_key, provider.headers, provider.entra_id = "", {}, False
    save_provider(user, provider, [])


@transaction.atomic
def save_model(user: User, model: Model) -> None:
    require(user, model.provider.team, Role.ADMIN)
    if (model.compact_at or 0) > model.window:
        raise TreadleError(f"The model must be compacted within its window of {model.window:,}.")
    text = clean_text(model.base_instructions).strip()
    # Store nothing for the unchanged default, so that it follows Treadle's releases.
    model.base_instructions = "" if text in map(base_instructions, Toolset) else text
    if changed := changed_fields(Model.objects.get(pk=model.pk), model):
        audit(user, model.provider.team, "model.changed", model.name, changed=changed)
    model.save()


def connect(
    user: User, connection: Connection, models: list[str], to_test: list[str] | None
) -> dict[str, Passed]:
    """Saves a provider if `to_test` pass. With no `models`, it offers those that passed."""
    passed = {} if to_test is None else try_connection(user, connection, to_test)
    save_provider(user, connection.provider, models or list(passed))
    store_windows(connection.provider, passed)
    return passed


def try_connection(user: User, connection: Connection, models: list[str]) -> dict[str, Passed]:
    """Asks each model for a tool call. Raises ProviderError, which names what is wrong."""
    _require_admin(user, connection.provider)
    stored = Provider.objects.filter(pk=connection.provider.pk)
    before = stored.first()
    passed = connection.test(models)
    # The test can take minutes, and saving after it must not undo what another admin did.
    if before and set(changed_fields(before, stored.get())) - {"busy_until", "protocol"}:
        raise TreadleError("The provider was changed elsewhere during the test. Try again.")
    return passed


def _require_admin(user: User, provider: Provider) -> None:
    require(user, provider.team, Role.ADMIN)
    if provider.entra_id and not user.acts_as_instance_admin:
        raise PermissionDenied("Only an instance admin can lend this host's Azure identity.")


@transaction.atomic
def import_from_environment(team: Team, source: Provider.Source) -> Model | None:
    """Stores and returns the model that the environment names, so that all workers can use it."""
    config = settings.CONFIG
    if not (config.model and (described := described_provider()).is_set):
        return None
    key, url = cleaning.clean_api_key(described.api_key), described.base_url
    servers = team.providers.filter(source=Provider.Source.ENVIRONMENT, base_url=url).first()
    given: dict[str, object] = {"api_key": key} if key else {}
    agrees = servers and config.provider_zdr in (None, servers.zdr_approved)
    if source == Provider.Source.COMMAND and servers and agrees and key in ("", servers.api_key):
        source = Provider.Source.ENVIRONMENT
    else:
        given["zdr_approved"] = bool(config.provider_zdr)
    old = team.providers.filter(source=source, base_url=url).first()
    given |= _dialect_and_protocol(described, old)
    provider, _ = team.providers.update_or_create(source=source, base_url=url, defaults=given)
    _audit_approval(None, provider, bool(old and old.zdr_approved))
    window = {"context_window": config.context_window} if config.context_window else {}
    models = [_offer(provider, name, **window) for name in cleaning.clean_models(config.model)]
    return models[0]


def _dialect_and_protocol(described: Described, old: Provider | None) -> dict[str, str]:
    """Keeps what was chosen on the page or has answered, unless the variables now say otherwise."""
    # `anthropic` follows from which variables are set, so it must not outlast them.
    kept = old.dialect if old and old.dialect != "anthropic" else ""
    dialect = described.dialect or kept or guess_dialect(described.base_url)
    found = old.protocol if old and old.dialect == dialect else ""
    return {"dialect": dialect, "protocol": settings.CONFIG.protocol or found}


def scripted_model(team: Team) -> Model:
    provider = team.providers.filter(source=Provider.Source.SAMPLE).first()
    return _offer(provider or team.providers.create(source=Provider.Source.SAMPLE), "scripted")


def _offer(provider: Provider, name: str, **fields: int) -> Model:
    return provider.models.update_or_create(name=name, defaults={"retired": False, **fields})[0]
