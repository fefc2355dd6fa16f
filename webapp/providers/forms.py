from typing import Any

from django import forms
from django.conf import settings
from django.http import QueryDict

from webapp.accounts.models import User
from webapp.forms import errors_on
from webapp.providers import actions, endpoint
from webapp.providers.endpoint import Endpoint
from webapp.providers.models import Provider


class ProviderForm(forms.Form):
    base_url = forms.CharField(
        label="Base URL",
        help_text="Any Responses endpoint: OpenAI, a gateway, or a server of your own.",
        widget=forms.TextInput({"spellcheck": "false"}),
    )
    api_key = forms.CharField(
        label="API key",
        required=False,
        help_text="Stored encrypted. A local server may need none.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    models = forms.CharField(
        label="Model",
        help_text="As the provider spells it. Put commas between several.",
        widget=forms.TextInput({"spellcheck": "false"}),
    )

    def __init__(self, data: QueryDict | None, user: User, provider: Provider) -> None:
        """A key that Treadle already knows is offered, and never written into the page."""
        config = settings.CONFIG
        if provider.pk:
            known, offer = (
                Endpoint(provider.base_url, provider.api_key, provider.model_names()),
                "keep the stored key",
            )
        elif user.is_superuser:
            known, offer = (
                Endpoint(actions.environment_base_url(), config.openai_api_key, [config.model]),
                "use OPENAI_API_KEY",
            )
        else:
            known, offer = Endpoint(endpoint.OPENAI, "", []), ""
        super().__init__(
            data, initial={"base_url": known.base_url, "models": ", ".join(known.models)}
        )
        self._known = known
        if known.api_key:
            self.fields["api_key"].widget.attrs["placeholder"] = f"Leave empty to {offer}"

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors:
            return data
        with errors_on(self, "models"):
            data["models"] = endpoint.clean_models(data["models"])
        with errors_on(self, "base_url"):
            if data["base_url"] != self._known.base_url:
                data["base_url"] = endpoint.clean_base_url(data["base_url"], default_path="/v1")
            # A known key goes only to the host that it was given for.
            if endpoint.same_origin(data["base_url"], self._known.base_url):
                data["api_key"] = data["api_key"] or self._known.api_key
        with errors_on(self, "api_key"):
            data["api_key"] = endpoint.clean_api_key(data["api_key"])
        return data

    def endpoint(self) -> Endpoint:
        return Endpoint(**self.cleaned_data)
