from typing import Any, get_args
from urllib.parse import urlsplit

from django import forms
from django.conf import settings
from django.http import QueryDict

from agent_worker.compaction import default_limit
from agent_worker.model.dialects import DIALECTS, guess_dialect
from agent_worker.rules import Effort
from webapp.accounts.models import User
from webapp.lib.form_merging import MergingForm
from webapp.lib.forms import KEPT, CountField, PairsField, PriceField, SecretField, errors_on
from webapp.providers import cleaning
from webapp.providers.connecting import PROTOCOL_NAMES, Connection
from webapp.providers.environment import described_provider
from webapp.providers.models import Model, Provider
from webapp.providers.toolsets import instructions_of

EFFORTS = [each for each in get_args(Effort) if each != "default"]
EDIT_TOOLS = {
    "": "Automatic, by the model's name",
    "patch": "apply_patch, as OpenAI's models use",
    "replace": "Read, write and replace",
    "simple": "Four tools and a short prompt, for small models",
}
UNTESTED = "untested"
"""The name of the button that saves a provider without testing it."""
NOT_REROUTED = "A stored secret is not sent with another address, header or query parameter."
_CONNECTION = ("dialect", "protocol", "base_url", "api_key", "headers", "query", "entra_id")
PRICES = (
    *("input_price", "cached_price", "cache_write_price", "output_price"),
    *("long_input_price", "long_output_price"),
)


class ProviderForm(MergingForm, forms.Form):
    lists = ("headers", "query")
    # A key that was typed for one address must not be saved with another.
    must_be_seen = ("base_url",)

    dialect = forms.ChoiceField(
        label="Kind",
        required=False,
        choices={"": "Detect from the address"} | {name: d.label for name, d in DIALECTS.items()},
    )
    base_url = forms.CharField(label="Base URL", widget=forms.TextInput({"spellcheck": "false"}))
    api_key = SecretField(
        label="API key",
        required=False,
        help_text="Stored encrypted. A local server may need none.",
    )
    forget_key = forms.BooleanField(label="Forget the stored key", required=False)
    models = forms.CharField(
        label="Model",
        required=False,
        help_text="Leave it empty to see what the server has. List several with commas.",
        widget=forms.TextInput({"spellcheck": "false", "list": "listed-models"}),
    )
    protocol = forms.ChoiceField(
        required=False, choices={"": "The first that answers"} | PROTOCOL_NAMES
    )
    headers = PairsField(
        label="Extra headers", help_text="One a line: Name: value. Stored encrypted."
    )
    query = PairsField(label="Query parameters", help_text="One a line: name=value.")
    entra_id = forms.BooleanField(
        label="Sign in to Azure through Entra ID",
        required=False,
        help_text="As the identity of the worker's host, in place of a key.",
    )
    zdr_approved = forms.BooleanField(
        label="Approved for zero data retention",
        required=False,
        help_text="Tick this if it is your own server, or has agreed to keep nothing.",
    )

    def __init__(self, data: QueryDict | None, user: User, provider: Provider) -> None:
        """Offers to reuse the secrets that Treadle knows, without writing them into the page."""
        config, self._provider = settings.CONFIG, provider
        if provider.pk:
            known, models, offer = (
                provider,
                ", ".join(provider.model_names()),
                "keep the stored key",
            )
        elif user.acts_as_instance_admin:
            url, key, variable, dialect, _ = described_provider()
            known = Provider(base_url=url, api_key=key, dialect=dialect, protocol=config.protocol)
            models, offer = config.model, f"use {variable} at {known.name}"
        else:
            known, models, offer = Provider(base_url=cleaning.OPENAI, dialect=""), "", ""
        initial = {
            name: getattr(known, name)
            for name in ("dialect", "protocol", "base_url", "entra_id", "zdr_approved")
        }
        initial["query"] = "\n".join(f"{name}={value}" for name, value in known.query.items())
        initial["headers"] = "\n".join(f"{name}: {KEPT}" for name in known.headers)
        super().__init__(data, initial=initial | {"models": models})
        self._known, self._trusted = known, user.acts_as_instance_admin
        self._by_token = user.by_token is not None
        self.presets = {name: dialect.base_url for name, dialect in DIALECTS.items()}
        if known.api_key:
            self.fields["api_key"].widget.attrs["placeholder"] = f"Leave empty to {offer}"
        if not (provider.pk and provider.api_key):
            del self.fields["forget_key"]
        if not user.acts_as_instance_admin:
            del self.fields["entra_id"]

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors:
            return data
        with errors_on(self, "models"):
            is_needed = data["models"] or UNTESTED in self.data
            data["models"] = cleaning.clean_models(data["models"]) if is_needed else []
        with errors_on(self, "base_url"):
            self._settle_address(data)
            self._fill_in_secrets(data)
        with errors_on(self, "api_key"):
            data["api_key"] = cleaning.clean_api_key(data.get("api_key", ""))
            cleaning.check_key_fits(data["api_key"], data.get("base_url", ""))
        is_vendors = not self.errors and guess_dialect(data["base_url"]) != "custom"
        if is_vendors and not (data["api_key"] or data["headers"] or data.get("entra_id")):
            self.add_error("api_key", "This provider needs an API key.")
        if data.get("entra_id") and data["dialect"] != "azure":
            self.add_error("entra_id", "Entra ID is for Azure OpenAI only.")
        return data

    def _settle_address(self, data: dict[str, Any]) -> None:
        known, chosen = self._known, data["dialect"]
        if data["base_url"] != known.base_url:
            dialect = chosen or guess_dialect(cleaning.clean_base_url(data["base_url"]))
            usual = urlsplit(DIALECTS[dialect].base_url).path or "/v1"
            data["base_url"] = cleaning.clean_base_url(data["base_url"], usual, chosen)
        data["dialect"] = chosen or guess_dialect(data["base_url"])
        is_another = (data["base_url"], data["dialect"]) != (known.base_url, known.dialect)
        if known.pk and is_another and data["protocol"] == known.protocol:
            data["protocol"] = ""  # It was the earlier server's.

    def _fill_in_secrets(self, data: dict[str, Any]) -> None:
        """Fills empty fields with the known secrets, but only if the host is unchanged."""
        known = self._known
        moved = not cleaning.same_origin(data["base_url"], known.base_url)
        if self._by_token and known.pk:
            self._require_secrets_if_rerouted(data)
        only_there = f"was stored for {known.name}, and goes to no other host"
        if not data.pop("forget_key", False) and not data["api_key"]:
            if not moved:
                data["api_key"] = known.api_key
            elif "forget_key" in self.fields:
                advice = "Enter the key for this address, or tick the box below if it needs none."
                del self.fields["api_key"].widget.attrs["placeholder"]
                self.add_error("api_key", f"The key {only_there}. {advice}")
        for name in [name for name, value in data["headers"].items() if value == KEPT]:
            if moved or name not in known.headers:
                reason = only_there if name in known.headers else "has no stored value"
                self.add_error("headers", f"{name} {reason}. Type its value, or remove the line.")
                return
            data["headers"][name] = known.headers[name]

    def _require_secrets_if_rerouted(self, data: dict[str, Any]) -> None:
        """Holds a token to more than the host, since a gateway can route by path or by header."""
        known, headers = self._known, data["headers"]
        kept = [name for name, value in headers.items() if value == KEPT]
        is_same = (data["base_url"], data["query"]) == (known.base_url, known.query)
        if is_same and len(kept) == len(headers):
            return
        if known.source != Provider.Source.PAGE:  # Its key would come back at the next start.
            raise forms.ValidationError(
                "This provider comes from the environment, so a token cannot change its address, "
                "headers or query. Add another provider."
            )
        if known.api_key and not (data["api_key"] or data["forget_key"]):
            raise forms.ValidationError({"api_key": f"{NOT_REROUTED} Send the key again, or null."})
        if kept:
            raise forms.ValidationError(
                {"headers": f"{NOT_REROUTED} Send {kept[0]} again, or null."}
            )

    def models_to_test(self) -> list[str] | None:
        """Returns the models that must pass before this is saved, or None if there is no need.

        An empty list leaves it to the server to name its model.
        """
        data, stored = self.cleaned_data, self._provider
        if UNTESTED in self.data:
            return None
        is_same = stored.pk and all(getattr(stored, n) == data[n] for n in _CONNECTION if n in data)
        if not (is_same and data["models"]):
            return list(data["models"])
        return [name for name in data["models"] if name not in stored.model_names()] or None

    def connection(self) -> Connection:
        """Returns a connection to the provider with the form's values, which is not yet saved."""
        if self._provider.base_url != self.cleaned_data["base_url"] or self._trusted:
            self._provider.guarded = not self._trusted
        for name, value in self.cleaned_data.items():
            if name != "models":
                setattr(self._provider, name, value)
        return Connection(self._provider, detect_preset=not self.data.get("dialect"))


class ModelForm(MergingForm, forms.ModelForm[Model]):
    reasoning_effort = forms.ChoiceField(
        required=False, choices=[("", "The model's default"), *((e, e) for e in EFFORTS)]
    )

    edit_tools = forms.ChoiceField(label="Editing tools", required=False, choices=EDIT_TOOLS)

    class Meta:
        model = Model
        fields = [
            "context_window",
            "compact_at",
            "reasoning_effort",
            "edit_tools",
            "input_price",
            "cached_price",
            "cache_write_price",
            "output_price",
            "long_context_above",
            "long_input_price",
            "long_output_price",
            "base_instructions",
        ]
        help_texts = {
            "context_window": "In tokens. Leave it empty to use what the server reports.",
            "compact_at": "By default 90% of the window, or less where the answer needs the room.",
            "cached_price": "By default the input price.",
            "cache_write_price": "By default 1.25 times the input price.",
            "long_context_above": "In tokens. A request with more input has the prices below.",
            "base_instructions": "Empty the box to go back to Treadle's own.",
        }
        labels = {
            "cached_price": "Cache read price",
            "long_context_above": "Higher prices above",
            "long_input_price": "Higher input price",
            "long_output_price": "Higher output price",
        }
        widgets = {"base_instructions": forms.Textarea({"rows": 14})}
        field_classes = {
            **dict.fromkeys(["context_window", "compact_at", "long_context_above"], CountField),
            **dict.fromkeys(PRICES, PriceField),
        }

    def __init__(self, data: QueryDict | None, instance: Model) -> None:
        initial = {"base_instructions": instructions_of(instance)}
        super().__init__(data, instance=instance, initial=initial)
        self.fields["context_window"].widget.attrs["placeholder"] = f"{instance.window:,}"
        self.fields["compact_at"].widget.attrs["placeholder"] = (
            f"{default_limit(instance.window):,}"
        )

    def clean(self) -> dict[str, Any]:
        super().clean()
        data = self.cleaned_data
        has_prices = data.get("long_input_price") or data.get("long_output_price")
        if has_prices and not (data.get("long_context_above") or self.errors):
            self.add_error("long_context_above", "Say above how many tokens those prices apply.")
        return data
