"""The form that starts an eval."""

from typing import Any

from django import forms

from agent_worker.errors import TreadleError
from webapp.accounts.models import Team, User
from webapp.evals.report import MAX_CASES, read_last
from webapp.evals.results import model_labels
from webapp.providers.models import Model, offered_models
from webapp.repos.models import Repository, usable_repositories


class EvalForm(forms.Form):
    repository = forms.TypedChoiceField(coerce=int)
    entrants = forms.TypedMultipleChoiceField(
        label="Models",
        coerce=int,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose the models to compare."},
    )
    last = forms.CharField(
        label="Cases",
        initial="10",
        widget=forms.TextInput({"inputmode": "numeric"}),
        help_text=f"How many of the latest merged changes to replay, up to {MAX_CASES}.",
    )

    def __init__(self, data: Any, user: User, team: Team) -> None:
        super().__init__(data)
        self._repositories = {each.pk: each for each in usable_repositories(user, team)}
        self._models = {each.pk: each for each in offered_models(team)}
        choices = {
            "repository": {pk: each.name for pk, each in self._repositories.items()},
            "entrants": model_labels(list(self._models.values())),
        }
        for name, labels in choices.items():
            field = self.fields[name]
            assert isinstance(field, forms.ChoiceField)
            field.choices = list(labels.items())
            field.error_messages["invalid_choice"] = "That is no longer offered. Choose again."

    @property
    def has_choices(self) -> bool:
        return bool(self._repositories and self._models)

    def clean_last(self) -> int:
        try:
            return read_last(self.cleaned_data["last"])
        except TreadleError as error:
            raise forms.ValidationError(str(error)) from None

    def chosen(self) -> tuple[Repository, int, list[Model]]:
        given = self.cleaned_data
        models = [self._models[pk] for pk in given["entrants"]]
        return self._repositories[given["repository"]], given["last"], models
