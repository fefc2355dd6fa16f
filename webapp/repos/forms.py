import re
from pathlib import Path
from typing import Any

from django import forms
from django.http import QueryDict

from agent_worker.sandbox.toolchains import find_toolchains
from webapp.accounts.models import Role, User
from webapp.lib.form_merging import MergingForm
from webapp.lib.forms import PairsField, SecretField, errors_on
from webapp.repos import mcp_json
from webapp.repos.mcp_offers import Offer
from webapp.repos.models import McpServer, Repository

MAX_TARGET = 2000


def _token_field(help_text: str) -> forms.CharField:
    return SecretField(label="Access token", required=False, help_text=help_text)


def _toolchains_field(user: User) -> dict[str, forms.Field]:
    found = find_toolchains(Path.home()) if user.is_superuser else []
    field = forms.MultipleChoiceField(
        choices=[(t.name, f"{t.name} ({', '.join(map(str, t.folders))})") for t in found],
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Tasks see the system's programs. Tick what else they may use, read-only.",
    )
    return {"toolchains": field} if found else {}


class AttachForm(forms.Form):
    address = forms.CharField(
        help_text="An HTTPS or SSH URL. For SSH, Treadle makes a deploy key for you to add.",
        widget=forms.TextInput(
            {"placeholder": "https://github.com/org/repo", "spellcheck": "false"}
        ),
    )
    token = _token_field("For a private repository over HTTPS. Stored encrypted.")

    def __init__(self, data: QueryDict | None, user: User) -> None:
        super().__init__(data)
        self.fields |= _toolchains_field(user)
        if user.is_superuser:
            address = self.fields["address"]
            address.help_text = (
                "An HTTPS or SSH URL, or a path on this host, of which tasks see what is committed."
            )


class RepositoryForm(MergingForm, forms.Form):
    lists = ("toolchains",)

    instructions = forms.CharField(
        required=False,
        max_length=32_000,
        help_text="Given to the agent in every task, along with the repository's AGENTS.md.",
        widget=forms.Textarea({"rows": 4}),
    )
    token = _token_field("Leave empty to keep things as they are.")

    def __init__(self, data: QueryDict | None, user: User, repository: Repository) -> None:
        initial = {"instructions": repository.instructions, "toolchains": repository.toolchains}
        super().__init__(data, initial=initial)
        self.fields |= _toolchains_field(user)
        if repository.kind != "https" or repository.connection_id:
            del self.fields["token"]


class PeopleField(forms.ModelMultipleChoiceField[User]):
    widget = forms.CheckboxSelectMultiple

    def label_from_instance(self, obj: User) -> str:
        return f"{obj.name} ({obj.email})" if obj.name else obj.email


class LimitForm(MergingForm, forms.Form):
    lists = ("members",)

    limited = forms.BooleanField(
        label="Limit it to some members",
        required=False,
        help_text="Others see neither the repository nor its tasks. Admins always do.",
    )

    def __init__(self, data: QueryDict | None, repository: Repository) -> None:
        initial = {"limited": repository.limited, "members": repository.members.all()}
        super().__init__(data, initial=initial)
        below_admin = repository.team.memberships.filter(role__lt=Role.ADMIN)
        people = User.objects.filter(memberships__in=below_admin, is_bot=False).order_by("email")
        hint = "" if people else "Everyone in the team is an admin."
        self.fields["members"] = PeopleField(people, required=False, help_text=hint)


class McpServerForm(forms.Form):
    name = forms.RegexField(
        r"^[A-Za-z0-9_-]+\Z",
        strip=True,
        required=False,
        max_length=30,
        help_text="Its tools are called mcp__NAME__TOOL. A name in use replaces that server.",
        error_messages={"invalid": "Use letters, digits, - and _."},
    )
    target = forms.CharField(
        label="Command or URL",
        max_length=20_000,
        help_text="A command runs in the sandbox. The worker calls a streamable HTTP URL. "
        "You can also paste the JSON from the server's README.",
        widget=forms.Textarea({"rows": 3, "spellcheck": "false"}),
    )
    values = PairsField(
        label="Variables or headers",
        help_text="One a line: NAME=value. Stored encrypted. The agent can read a command's.",
    )
    call_seconds = forms.IntegerField(
        label="Seconds that a call may take", initial=120, min_value=1, max_value=3600
    )

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if not self.errors and mcp_json.is_json(data["target"]):
            with errors_on(self, "target"):
                data |= mcp_json.read_server(data["target"], data["name"], data["values"] or {})
        if self.errors:
            return data
        data["target"] = data["target"].replace("\r\n", "\n")
        if len(data["target"]) > MAX_TARGET:
            self.add_error("target", f"A command or URL has at most {MAX_TARGET} characters.")
        if not data["name"]:
            self.add_error("name", "Give the server a name.")
        return data


class McpOfferForm(forms.Form):
    """Asks for the variables of a server in .mcp.json."""

    def __init__(self, data: QueryDict | None, offer: Offer) -> None:
        super().__init__(data, prefix=offer.name)
        for name, default in offer.shown_variables.items():
            hint = "" if default is None else f"Optional. The default is {default or 'empty'}."
            if offer.is_remote and name in offer.target:
                hint += " It becomes part of the URL, whose host and path admins can read."
            self.fields[name] = SecretField(
                label=name, required=default is None, max_length=20_000, help_text=hint.strip()
            )


class McpSignInForm(forms.Form):
    client_id = forms.CharField(
        label="Client ID",
        required=False,
        max_length=500,
        help_text="Try without one first. If the server needs one, Treadle says how to register.",
        widget=forms.TextInput({"spellcheck": "false", "autocomplete": "off"}),
    )
    client_secret = SecretField(required=False, max_length=2000, help_text="Stored encrypted.")
    scopes = forms.CharField(
        required=False,
        max_length=2000,
        help_text="Leave empty to ask for those that the server suggests.",
        widget=forms.TextInput({"spellcheck": "false"}),
    )

    def __init__(self, data: QueryDict | None, server: McpServer) -> None:
        super().__init__(data, initial={"client_id": server.client_id, "scopes": server.scopes})
        if server.client_secret:
            self.fields["client_secret"].help_text = "Leave empty to keep the stored one."

    def clean_client_id(self) -> str:
        return str(self.cleaned_data["client_id"]).strip("\"'")

    def clean_client_secret(self) -> str:
        secret = str(self.cleaned_data["client_secret"]).strip("\"'")
        if secret and not self.cleaned_data.get("client_id"):
            raise forms.ValidationError("Enter the client ID that this secret belongs to.")
        return secret

    def clean_scopes(self) -> str:
        return " ".join(re.findall(r"""[^\s,"'\[\]]+""", self.cleaned_data["scopes"]))
