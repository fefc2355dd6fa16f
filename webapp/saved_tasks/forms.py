"""The forms of the saved tasks' pages."""

from typing import Any

from django import forms

from agent_worker.errors import TreadleError
from webapp.accounts.models import User
from webapp.lib.form_merging import MergingForm
from webapp.lib.forms import SecretField
from webapp.providers.models import offered_models
from webapp.repos.models import Repository, usable_repositories
from webapp.saved_tasks import cleaning, cron
from webapp.saved_tasks.models import SavedTask, Scheme
from webapp.threads.wording import EFFORTS, MODES, POLICIES

CRON = "cron"
_WHEN = {
    "": "Only when someone starts it",
    "hourly": "Every hour",
    "nightly": "Every night at 03:00",
    "weekdays": "Monday to Friday at 03:00",
    "weekly": "Every Monday at 03:00",
    "monthly": "On the first of the month at 03:00",
    CRON: "By a cron line",
}
_RULES = ("mode", "policy", "folder", "effort", "web_search")
_GONE = {"invalid_choice": "That is no longer offered. Choose again."}


class RepositoriesField(forms.ModelMultipleChoiceField):  # type: ignore[type-arg]
    widget = forms.CheckboxSelectMultiple

    def __init__(self, **options: Any) -> None:
        super().__init__(Repository.objects.none(), required=False, error_messages=_GONE, **options)

    def label_from_instance(self, obj: Any) -> str:
        return f"{obj.name} (detached)" if obj.detached else str(obj.name)


class ModelField(forms.ModelChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, obj: Any) -> str:
        return f"{obj.name} ({obj.provider.name})"


class SavedTaskForm(MergingForm, forms.Form):
    lists = ("repositories", "references")
    must_be_seen = ("prompt",)  # Whoever saves it answers for these words.

    name = forms.CharField()
    prompt = forms.CharField(widget=forms.Textarea({"rows": 7}))
    repositories = RepositoriesField(help_text="Each one gets a task of its own.")
    when = forms.ChoiceField(label="When it runs", choices=list(_WHEN.items()), required=False)
    cron = forms.CharField(
        label="Cron line",
        required=False,
        widget=forms.TextInput({"placeholder": "30 6 * * mon-fri", "spellcheck": "false"}),
        help_text="Minute, hour, day of the month, month and day of the week.",
    )
    time_zone = forms.CharField(required=False, widget=forms.TextInput({"list": "time-zones"}))
    publish = forms.BooleanField(
        label="Publish its changes",
        required=False,
        help_text="It opens a pull request, or updates the one that is still open.",
    )
    only_if_red = forms.BooleanField(
        label="Run only if CI has failed on the branch",
        required=False,
        help_text="Where the forge reports no CI, it runs once for each new commit.",
    )
    branch = forms.CharField(
        required=False, widget=forms.TextInput({"placeholder": "The default branch"})
    )
    model = ModelField(None, required=False, empty_label="The team's first", error_messages=_GONE)
    mode = forms.ChoiceField(choices=list(MODES.items()))
    policy = forms.ChoiceField(label="Ask for approval", choices=list(POLICIES.items()))
    folder = forms.CharField(label="Working directory", required=False)
    effort = forms.ChoiceField(label="Reasoning effort", choices=list(EFFORTS.items()))
    references = RepositoriesField(label="Let the agent also read")
    web_search = forms.BooleanField(label="Let the model search the web", required=False)
    zdr = forms.BooleanField(label="Zero data retention for its tasks", required=False)

    def __init__(self, data: Any, user: User, saved: SavedTask) -> None:
        values = cleaning.values_of(saved)
        self._rules, schedule = values.pop("rules"), values.pop("schedule")
        when = {"when": schedule} if schedule in _WHEN else {"when": CRON, "cron": schedule}
        super().__init__(data, initial=values | self._rules.model_dump() | when)
        usable = usable_repositories(user, saved.team).values("pk")
        for name in self.lists:
            ids = [*usable.values_list("pk", flat=True), *(each.pk for each in values[name])]
            choices = Repository.objects.filter(pk__in=ids).order_by("name")
            self.fields[name].queryset = choices  # type: ignore[attr-defined]
        self.fields["model"].queryset = offered_models(saved.team)  # type: ignore[attr-defined]

    def more(self) -> list[forms.BoundField]:
        names = ("branch", "model", *_RULES[:-1], "references", "web_search", "zdr")
        return [self[name] for name in names]

    def has_errors_in_more(self) -> bool:
        return any(field.errors for field in self.more())

    def clean_cron(self) -> str:
        if self.cleaned_data.get("when") != CRON:
            return ""
        try:
            line = cron.read_schedule(self.cleaned_data["cron"])
        except TreadleError as error:
            raise forms.ValidationError(str(error)) from None
        if not line:
            raise forms.ValidationError("Enter a cron line, or choose another time above.")
        return line

    def clean_time_zone(self) -> str:
        try:
            return cron.read_time_zone(self.cleaned_data["time_zone"])
        except TreadleError as error:
            raise forms.ValidationError(str(error)) from None

    def values(self) -> dict[str, Any]:
        """Returns what the actions take."""
        given = dict(self.cleaned_data)
        line, when = given.pop("cron"), given.pop("when")
        rules = self._rules.model_copy(update={name: given.pop(name) for name in _RULES})
        return given | {"rules": rules, "schedule": line or when}


class VersionForm(forms.Form):
    """Names the version of the saved task that the page showed."""

    version = forms.IntegerField(widget=forms.HiddenInput)


class RunForm(VersionForm):
    repositories = RepositoriesField(label="Run it in")

    def __init__(self, data: Any, user: User, saved: SavedTask) -> None:
        initial = {"repositories": list(saved.repositories.all()), "version": saved.version}
        super().__init__(data, initial=initial)
        usable = usable_repositories(user, saved.team)
        self.fields["repositories"].queryset = usable  # type: ignore[attr-defined]


class WebhookForm(VersionForm):
    scheme = forms.ChoiceField(label="How the sender signs", choices=Scheme.choices)
    secret = SecretField(
        label="The sender's secret",
        required=False,
        help_text="Only if the sender makes its own, as Sentry and PagerDuty do.",
    )
