import re
from typing import Any

from django import forms
from django.http import QueryDict

from agent_worker.environment.checks import read_patterns
from webapp.environments.forms import ScriptField
from webapp.lib.form_merging import MergingForm
from webapp.lib.forms import errors_on
from webapp.providers.models import offered_models
from webapp.pulls.models import Workflow
from webapp.threads import estimates
from webapp.threads.models import MAX_ATTEMPTS

RIVAL_FIELDS = {f"attempt_{n}": f"Attempt {n}" for n in range(2, MAX_ATTEMPTS + 1)}
"""The names and labels of the fields that each choose the model of a further attempt."""


class _ModelField(forms.ModelChoiceField[Any]):
    def label_from_instance(self, model: Any) -> str:
        return f"{model.name} at {model.provider.name}"


class WorkflowForm(MergingForm, forms.ModelForm[Workflow]):
    protected_paths = ScriptField(
        6, help_text="One a line, as in .gitignore. A change to these waits for a person."
    )
    poll_seconds = forms.IntegerField(
        label="Seconds between polls",
        min_value=5,
        max_value=3600,
        help_text="For as long as no webhook arrives.",
    )

    class Meta:
        model = Workflow
        fields = [
            "label",
            "model",
            "publish_issues",
            "review_pulls",
            "protected_paths",
            "ci_fixes",
            "runs_per_issue",
            "poll_seconds",
        ]
        labels = {
            "label": "The label that starts a task",
            "publish_issues": "Publish tasks from issues without a click",
            "review_pulls": "Review a writer's pull request when it is opened or made ready",
            "ci_fixes": "Times that failed CI goes to the agent by itself, for each pull request",
            "runs_per_issue": "Most requests a day on one issue or pull request",
        }

    def __init__(self, data: QueryDict | None, workflow: Workflow) -> None:
        super().__init__(data, instance=workflow)
        self.fields["model"] = _ModelField(
            offered_models(workflow.repository.team),
            required=False,
            label="Model for tasks from issues",
            empty_label="The team's newest",
        )
        if workflow.repository.connection is None:
            self.fields = {"protected_paths": self.fields["protected_paths"]}
        else:
            self._add_rival_fields()

    def _add_rival_fields(self) -> None:
        workflow = self.instance
        offered = offered_models(workflow.repository.team)
        for name, label in RIVAL_FIELDS.items():
            self.fields[name] = _ModelField(
                offered, required=False, label=f"{label} at each issue", empty_label="None"
            )
        self.initial = {**self.initial, **dict(zip(RIVAL_FIELDS, workflow.rivals, strict=False))}
        self.order_fields(["label", "model", *RIVAL_FIELDS])
        known = {each.pk: each for each in offered}
        first = known.get(workflow.model_id or 0) or next(iter(known.values()), None)
        words = ["With further attempts, Treadle compares them and picks one. Each is paid for."]
        if any(pk not in known for pk in workflow.rivals):
            words.append("A saved model is no longer offered. Until you save, issues are refused.")
        elif first:
            models = [first, *(known[pk] for pk in workflow.rivals)]
            found = estimates.estimate_all(models, workflow.repository)
            words += ["As saved:", *estimates.describe(found)]
        self.fields["attempt_4"].help_text = " ".join(words)

    def clean(self) -> dict[str, Any]:
        super().clean()
        if RIVAL_FIELDS.keys() & self.fields.keys():
            chosen = (self.cleaned_data.get(name) for name in RIVAL_FIELDS)
            self.instance.rivals = [each.pk for each in chosen if each]
        return self.cleaned_data

    @property
    def changed_columns(self) -> list[str]:
        names = ("rivals" if name in RIVAL_FIELDS else name for name in self.changed_data)
        return list(dict.fromkeys(names))

    def clean_protected_paths(self) -> str:
        lines = [line.strip() for line in self.cleaned_data["protected_paths"].split("\n")]
        with errors_on(self, "protected_paths"):
            lines = read_patterns(list(filter(None, lines)))
        return "\n".join(lines)


class LinkForm(forms.Form):
    login = forms.CharField(label="Your user name there", max_length=300)

    def clean_login(self) -> str:
        """Accepts a plain name, "@name" or the address of a profile."""
        login: str = self.cleaned_data["login"].rstrip("/").rpartition("/")[2].lstrip("@")
        if not re.fullmatch(r"[\w.-]{1,100}", login):
            raise forms.ValidationError(
                "Give the name that stands after @ when people mention you."
            )
        return login
