from django.conf import settings
from django.db import transaction

from agent_worker import items
from agent_worker.errors import TreadleError
from agent_worker.history import Setup, Window
from agent_worker.masking import Masker
from agent_worker.responses.client import ResponsesClient
from agent_worker.responses.errors import ProviderError
from agent_worker.stop import Stop
from webapp.accounts.access import require
from webapp.accounts.models import Role, Team, User
from webapp.providers import endpoint
from webapp.providers.endpoint import Endpoint
from webapp.providers.models import Model, Provider

TEST_SECONDS = 60


@transaction.atomic
def save_provider(user: User, provider: Provider, given: Endpoint) -> None:
    require(user, provider.team, Role.ADMIN)
    provider.base_url, provider.api_key = given.base_url, given.api_key
    provider.save()
    provider.models.update(retired=True)
    for name in given.models:
        _offer(provider, name)


def remove_provider(user: User, provider: Provider) -> None:
    save_provider(user, provider, Endpoint(provider.base_url, "", []))


def try_connection(user: User, team: Team, given: Endpoint) -> None:
    """Ask each model for a word. Raises ProviderError, which names what is wrong."""
    require(user, team, Role.ADMIN)
    with ResponsesClient(
        given.base_url, given.api_key, Stop(), retry=False, idle_seconds=TEST_SECONDS
    ) as client:
        for name in given.models:
            setup = Setup("test", {"model": name, "store": False, "stream": True})
            window = Window(1, setup, [items.message("user", "Reply with the word OK.")])
            try:
                client.respond(window.request(), lambda live: None)
            except ProviderError as error:
                text = Masker([("API key", given.api_key)]).mask(str(error))
                raise ProviderError(f"{name}: {text}" if given.models[1:] else text) from None


def environment_base_url() -> str:
    try:
        return endpoint.clean_base_url(settings.CONFIG.openai_base_url or endpoint.OPENAI)
    except TreadleError as error:
        raise TreadleError(f"OPENAI_BASE_URL: {error}") from None


@transaction.atomic
def import_from_environment(team: Team) -> Model | None:
    """The model that the environment names, stored so that workers elsewhere can use it too."""
    config = settings.CONFIG
    if not (config.model and (config.openai_api_key or config.openai_base_url)):
        return None
    key = endpoint.clean_api_key(config.openai_api_key)
    provider, _ = team.providers.update_or_create(
        source=Provider.Source.ENVIRONMENT,
        base_url=environment_base_url(),
        defaults={"api_key": key} if key else {},
    )
    first, *_others = [_offer(provider, name) for name in endpoint.clean_models(config.model)]
    return first


def scripted_model(team: Team) -> Model:
    provider = team.providers.filter(source=Provider.Source.SAMPLE).first()
    return _offer(provider or team.providers.create(source=Provider.Source.SAMPLE), "scripted")


def _offer(provider: Provider, name: str) -> Model:
    return provider.models.update_or_create(name=name, defaults={"retired": False})[0]
