import json
import re
from typing import Any

from django import forms
from django.http import QueryDict
from pydantic import TypeAdapter, ValidationError

from agent_worker.environment.checks import read_checks
from agent_worker.environment.definition import Service, variable_problem
from agent_worker.environment.file import runtime_problem
from agent_worker.environment.pages import MAX_PAGES, pages_problem
from agent_worker.environment.services import TITLES
from agent_worker.errors import TreadleError
from agent_worker.lib.masking import SHORTEST_SECRET
from agent_worker.lib.text import clean_text
from webapp.environments.models import Environment, Network
from webapp.lib.form_merging import MergingForm
from webapp.lib.forms import KEPT, PairsField, errors_on
from webapp.lib.parsing import read_env, read_host

_SERVICES = TypeAdapter(list[Service])


class ScriptField(forms.CharField):
    def __init__(self, rows: int = 3, **options: Any) -> None:
        widget = forms.Textarea({"rows": rows, "spellcheck": "false"})
        super().__init__(required=False, max_length=50_000, widget=widget, **options)

    def clean(self, value: Any) -> str:
        text = clean_text(super().clean(value))
        return text.replace("\u00a0", " ")  # Web pages put these where spaces were.


class HostsField(ScriptField):
    def clean(self, value: Any) -> Any:
        text = re.sub(r"(?m)(^|\s)#.*|^\s*[-*] ", " ", super().clean(value))  # Comments, bullets.
        try:
            return sorted({read_host(each) for each in re.findall(r"[^\s,;\[\]]+", text)})
        except TreadleError as error:
            raise forms.ValidationError(str(error)) from None


class EnvironmentForm(MergingForm, forms.Form):
    lists = ("variables", "secrets", "agent_secrets", "setup_hosts", "agent_hosts", "services")

    setup_script = ScriptField(
        6,
        label="Setup script",
        help_text="Bash, run once and cached. It stops at the first command that fails.",
    )
    resume_script = ScriptField(
        help_text="Run whenever a sandbox starts: to migrate a database, say."
    )
    checks = ScriptField(
        help_text="One command a line, which Treadle runs after each change. "
        "A comment sets options: npm test # timeout: 10m, paths: web/ *.json, junit: *.xml"
    )
    check_rounds = forms.IntegerField(
        label="Times that failed checks go back to the agent",
        min_value=0,
        max_value=10,
        required=False,
    )
    dev_server = ScriptField(1, help_text="The command that serves the pages, such as npm run dev.")
    pages = ScriptField(
        2,
        help_text=f"Up to {MAX_PAGES}, one a line. Give the first in full, such as "
        "http://localhost:5173/, and the others as paths, such as /cart.",
    )
    services = forms.MultipleChoiceField(
        choices=list(TITLES.items()),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="They run in every sandbox, with variables such as DATABASE_URL set.",
    )
    # The ports and accounts that came from detection or the API, which the page only carries along.
    service_details = forms.CharField(required=False, widget=forms.HiddenInput)
    runtimes = ScriptField(
        2, help_text="Languages and tools to install, one a line, such as python >=3.12 or pnpm."
    )
    image = forms.RegexField(
        r"^\w[\w./:@-]*\Z",
        strip=True,
        required=False,
        max_length=300,
        help_text="Where tasks run in containers. Leave empty for the default.",
    )
    variables = PairsField(read_env, help_text="One a line, NAME=value, as in a .env file.")
    secrets = PairsField(
        read_env,
        label="Secrets for the setup",
        help_text="Given only on commits of the default branch. They cannot be read back.",
    )
    agent_secrets = PairsField(
        read_env,
        label="Secrets for the agent too",
        help_text="The agent can use these, and pass them on.",
    )
    setup_network = forms.ChoiceField(label="The setup may reach", choices=Network)
    setup_hosts = HostsField(2, label="Hosts for the setup")
    agent_network = forms.ChoiceField(label="The agent may reach", choices=Network)
    agent_hosts = HostsField(
        2, label="Hosts for the agent", help_text="Such as example.com, *.example.com or host:8443."
    )
    cache_days = forms.IntegerField(label="Days to keep a setup", min_value=1, max_value=365)

    def __init__(self, data: QueryDict | None, environment: Environment) -> None:
        self.environment = environment
        stored = {name: getattr(environment, name, None) for name in self.base_fields}
        initial = stored | as_form_values(stored)
        for name in ("secrets", "agent_secrets"):
            initial[name] = "\n".join(f"{key}={KEPT}" for key in getattr(environment, name))
        super().__init__(data, initial=initial)

    def clean_service_details(self) -> list[Service]:
        try:
            return _SERVICES.validate_json(self.cleaned_data["service_details"] or "[]")
        except ValidationError:
            raise forms.ValidationError("The services' settings cannot be read.") from None

    def clean_runtimes(self) -> dict[str, str]:
        lines = re.findall(r"(?m)^\s*([^\s#][\w-]*)[ \t:@]*(.*)$", self.cleaned_data["runtimes"])
        wanted = {name.lower(): version.strip() for name, version in lines}
        for name, version in wanted.items():
            if problem := runtime_problem(name, version):
                raise forms.ValidationError(problem)
        return wanted

    def clean_checks(self) -> str:
        text: str = self.cleaned_data["checks"]
        with errors_on(self, "checks"):
            read_checks(text)
        return text

    def clean_check_rounds(self) -> int:
        rounds: int | None = self.cleaned_data["check_rounds"]
        return self.environment.check_rounds if rounds is None else rounds

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        for field in ("variables", "secrets", "agent_secrets"):
            # A stored secret cannot move to where the agent, and so anyone, could print it.
            stored = getattr(self.environment, field)
            pairs = {k: stored.get(k) if v == KEPT else v for k, v in data.get(field, {}).items()}
            data[field] = pairs
            if problem := _problem(pairs, secret=field != "variables"):
                self.add_error(field, problem)
        if problem := pages_problem(data.get("dev_server", ""), data.get("pages", "")):
            self.add_error("pages", problem)
        return data

    def fill(self) -> Environment:
        values = dict(self.cleaned_data)
        details = values.pop("service_details")
        values["services"] = [
            service.model_dump()
            for name in values["services"]
            for service in [each for each in details if each.name == name] or [Service(name=name)]
        ]
        for name, value in values.items():
            setattr(self.environment, name, value)
        return self.environment


def as_form_values(values: dict[str, Any]) -> dict[str, Any]:
    """Writes those of an environment's values that are not text as the form shows them."""
    shown = {
        "services": list(dict.fromkeys(each["name"] for each in values["services"])),
        "service_details": json.dumps(values["services"]),
        "runtimes": "\n".join(" ".join(pair).strip() for pair in values["runtimes"].items()),
        "variables": "\n".join(
            f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in values["variables"].items()
        ),
    }
    lists = [name for name in ("setup_hosts", "agent_hosts") if name in values]
    return shown | {name: "\n".join(values[name]) for name in lists}


def _problem(pairs: dict[str, str | None], *, secret: bool) -> str | None:
    for name, value in pairs.items():
        if problem := variable_problem(name):
            return problem
        if value is None:
            return f"No value is stored here for {name}. Type it."
        if secret and len(value) < SHORTEST_SECRET:
            return f"{name} is too short to be masked. Use {SHORTEST_SECRET} characters or more."
    return None
