from collections.abc import Callable

from django import forms
from django.http import QueryDict

from webapp.forges import cleaning
from webapp.forges.models import Connection
from webapp.lib.form_merging import MergingForm
from webapp.lib.forms import SecretField, errors_on

_PLAIN = {"spellcheck": "false", "autocomplete": "off"}
_TOKEN_HELP = {
    "gitea": "With write access to repository and issue, and read access to user and "
    "organization. Best of an account made for Treadle.",
    "gitlab": "A project, group or personal one with the api scope. It needs the Developer role, "
    "or Maintainer to register the webhook.",
    "github": "A classic one with the repo scope, or a fine-grained one that may write contents, "
    "issues, pull requests, commit statuses and webhooks, and read actions.",
    "github-app": "The whole .pem file. The App must write contents, issues, pull requests and "
    "commit statuses, read actions and checks, and be installed.",
}


class ConnectionForm(MergingForm, forms.Form):
    url = forms.CharField(label="Address", widget=forms.TextInput(_PLAIN))
    app_id = forms.CharField(label="App ID", widget=forms.TextInput(_PLAIN))
    token = SecretField(label="Access token")
    is_personal = forms.BooleanField(
        label="This token is my own account's",
        required=False,
        help_text="Treadle then writes in your name, and your own labels and comments still "
        "start tasks.",
    )
    handle = forms.CharField(
        help_text="What people mention to start a task, such as @treadle.",
        widget=forms.TextInput(_PLAIN),
    )
    unlinked_run_as_bot = forms.TypedChoiceField(
        label="People with write access who have not linked a Treadle account",
        choices=[(False, "Get a link to sign in"), (True, "Run tasks as the repository's bot")],
        coerce=lambda chosen: chosen == "True",
        widget=forms.RadioSelect,
    )

    def __init__(self, data: QueryDict | None, connection: Connection) -> None:
        kept = ("handle", "is_personal", "unlinked_run_as_bot")
        super().__init__(data, initial={name: getattr(connection, name) for name in kept})
        self._connection = connection
        url, token = self.fields["url"], self.fields["token"]
        url.widget.attrs["placeholder"] = "https://git.example.com"
        if connection.is_github:
            url.initial, url.help_text = cleaning.GITHUB, "Or that of your GitHub Enterprise."
        elif connection.kind == Connection.Kind.GITLAB:
            url.initial, url.help_text = cleaning.GITLAB, "Or that of your own GitLab."
        token.help_text = f"{_TOKEN_HELP[connection.kind]} Stored encrypted."
        if connection.is_app:
            token.label, token.widget = "Private key", forms.Textarea({"rows": 4} | _PLAIN)
        unused = ["is_personal" if connection.is_app else "app_id"]
        if connection.pk:
            token.required, token.help_text = False, "Leave empty to keep the stored one."
            unused += ["url", "app_id"]
        self.fields = {name: field for name, field in self.fields.items() if name not in unused}

    def clean_url(self) -> str:
        is_github = self._connection.is_github
        return self._checked("url", lambda text: cleaning.forge_urls(text, is_github=is_github))

    def clean_app_id(self) -> str:
        return self._checked("app_id", cleaning.clean_app_id)

    def clean_token(self) -> str:
        is_key = self._connection.is_app
        return self._checked(
            "token", cleaning.clean_private_key if is_key else cleaning.clean_token
        )

    def clean_handle(self) -> str:
        return self._checked("handle", cleaning.clean_handle)

    def _checked(self, name: str, read: Callable[[str], object]) -> str:
        """Validates a field, so that an error shows beside it. The action cleans the text again."""
        text: str = self.cleaned_data[name]
        if text:
            with errors_on(self, name):
                read(text)
        return text


class NewAppForm(forms.Form):
    organisation = forms.CharField(
        required=False,
        help_text="The one that owns the repositories. Leave empty for your personal account.",
        widget=forms.TextInput(_PLAIN),
    )
    url = forms.CharField(
        label="Address",
        initial=cleaning.GITHUB,
        help_text="Or that of your GitHub Enterprise.",
        widget=forms.TextInput(_PLAIN),
    )

    def clean_organisation(self) -> str:
        with errors_on(self, "organisation"):
            return cleaning.clean_organisation(self.cleaned_data["organisation"])
        return ""
