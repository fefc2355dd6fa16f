"""Providers and their models, as admins see and change them."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from agent_worker.model.dialects import DIALECTS
from webapp.api.bodies import Body, PairsChange, Text
from webapp.api.schemas.base import Dollars, Named, Shape

Dialect = Annotated[Text, Field(json_schema_extra={"enum": ["", *DIALECTS]})]
ModelNames = Annotated[list[Text], Field(min_length=1, max_length=200)]


class ProviderModel(Named):
    """Prices are in dollars for a million tokens. A null or empty setting has its default."""

    window: int
    """The context window in use: as set, as the server reports it, or else assumed."""
    window_is_assumed: bool
    compaction_limit: int
    context_window: int | None
    compact_at: int | None
    reasoning_effort: str
    edit_tools: str
    base_instructions: str
    input_price: Dollars | None
    cached_price: Dollars | None
    cache_write_price: Dollars | None
    output_price: Dollars | None
    long_context_above: int | None
    """A request with more input tokens than this has the two prices below."""
    long_input_price: Dollars | None
    long_output_price: Dollars | None


class ProviderModelChange(Body):
    """Fields that are left out keep their values. Null restores a default."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"input_price": "1.25", "output_price": "10"}]}
    )

    context_window: int | None = None
    compact_at: int | None = None
    reasoning_effort: Text | None = None
    edit_tools: Text | None = None
    """`patch`, `replace` or `simple`."""
    base_instructions: Text | None = None
    input_price: Decimal | None = None
    cached_price: Decimal | None = None
    cache_write_price: Decimal | None = None
    output_price: Decimal | None = None
    long_context_above: int | None = None
    long_input_price: Decimal | None = None
    long_output_price: Decimal | None = None


class ProviderInfo(Named):
    base_url: str
    """With `***` for the values in its query, if it has one."""
    dialect: str
    protocol: str
    """Empty until one has answered or was chosen."""
    source: str
    """`page`, or `environment` or `command` if variables set its key again at each start."""
    has_api_key: bool
    headers: list[str]
    """The names alone, as with `query`."""
    query: list[str]
    entra_id: bool
    zdr_approved: bool
    models: list[ProviderModel]
    warnings: list[str]
    """What the test has found, in the answer to a request that ran one."""


class ProviderSettings(Body):
    """Fields that are left out keep their values, as do unnamed headers and query parameters."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"models": ["large", "small"]}]})

    base_url: Text | None = None
    api_key: Annotated[Text, Field(pattern=r"\S", max_length=20_000)] | None = None
    """Null removes the key."""
    models: ModelNames | None = None
    """All the models to offer. For a new provider, by default the only one that its server has."""
    dialect: Dialect | None = None
    """The kind of provider. Empty detects it."""
    protocol: Literal["", "responses", "messages", "chat"] | None = None
    """Empty takes the first that answers."""
    headers: PairsChange = {}
    query: PairsChange = {}
    zdr_approved: bool | None = None


class ProviderChange(ProviderSettings):
    test: bool = True
    """Saves a new connection or model only if it passes the test."""


class NewProvider(ProviderChange):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"base_url": "https://llm.example/v1", "api_key": "…", "models": ["large"]}
            ]
        }
    )

    base_url: Text


class TestedModel(Shape):
    name: str
    description: str
    warnings: list[str]


class ProviderTest(Shape):
    passed: bool
    problem: str | None
    models: list[TestedModel]
    """Empty unless all have passed."""
    available_models: list[str]
    """What the server lists, even if the test then failed."""
