"""The forms of the task pages."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.core.validators import ProhibitNullCharactersValidator
from django.db.models import QuerySet
from django.http import QueryDict
from django.utils.functional import cached_property

from webapp.accounts.models import Team, User
from webapp.lib.db.prepared import first, prepared, rows_where
from webapp.lib.parsing import read_number
from webapp.providers.models import Model, offered_models
from webapp.pulls.forms import RIVAL_FIELDS
from webapp.repos.models import Repository, usable_repositories
from webapp.threads.models import Thread
from webapp.threads.wording import EFFORTS, MODES, POLICIES

_NOT_OFFERED = {"invalid_choice": "That one is no longer offered. Choose another."}


class RowField(forms.Field):
    """Validates as `ModelChoiceField` does, without the cost of building a queryset of choices."""

    default_error_messages = forms.ModelChoiceField.default_error_messages

    def __init__(self, find: Callable[[int], object], **options: Any) -> None:
        super().__init__(**options)
        self._find = find

    def to_python(self, value: object) -> object:
        if value in self.empty_values:
            return None
        ProhibitNullCharactersValidator()(value)
        if (pk := read_number(str(value).strip())) and (row := self._find(pk)):
            return row
        raise forms.ValidationError(self.error_messages["invalid_choice"], "invalid_choice")


def _model_field(team: int, also: int = 0, **options: Any) -> RowField:
    return RowField(
        lambda pk: first(_offered(pk, team, also)), error_messages=_NOT_OFFERED, **options
    )


@prepared
def _offered(pk: int, team: int, also: int) -> QuerySet[Model]:
    return offered_models(team, also).filter(pk=pk)


class MessageForm(forms.Form):
    prompt = forms.CharField(required=False)

    def __init__(self, data: QueryDict | None, thread: Thread) -> None:
        super().__init__(data)
        self._thread = thread
        self.fields["model"] = _model_field(thread.team_id, thread.model_id, required=False)

    @cached_property
    def models(self) -> QuerySet[Model]:
        return offered_models(self._thread.team_id, also=self._thread.model_id)


class TaskForm(forms.Form):
    """The composer, for a team that the user is known to be in."""

    prompt = forms.CharField(required=False)
    branch = forms.CharField(required=False, max_length=500)
    zdr = forms.BooleanField(required=False)

    def __init__(self, data: QueryDict | None, user: User, team: Team) -> None:
        super().__init__(data)
        self._user, self._team = user, team
        self.fields["model"] = _model_field(team.pk)
        self.fields["repository"] = RowField(self._repository)
        if "references" in self.data:  # Few tasks have any, and their queryset is slow to build.
            self.fields["references"] = forms.ModelMultipleChoiceField(
                self.repositories, label="Also read", required=False, error_messages=_NOT_OFFERED
            )
        for name, label in RIVAL_FIELDS.items():
            self.fields[name] = _model_field(team.pk, label=label, required=False)

    @cached_property
    def models(self) -> QuerySet[Model]:
        return offered_models(self._team)

    @cached_property
    def repositories(self) -> QuerySet[Repository]:
        return usable_repositories(self._user, self._team).filter(ready=True)

    def _repository(self, pk: int) -> Repository | None:
        """Finds one of `repositories`. One that is open to the whole team takes a simpler query."""
        usable = {"team": self._team, "detached": False, "ready": True}
        found = first(rows_where(Repository, pk=pk, **usable))
        return self.repositories.filter(pk=pk).first() if found and found.limited else found

    def rival_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in RIVAL_FIELDS]

    def clean(self) -> dict[str, Any]:
        chosen = [self.cleaned_data.pop(name, None) for name in RIVAL_FIELDS]
        return self.cleaned_data | {"rivals": [each for each in chosen if each]}


class RulesForm(forms.Form):
    mode = forms.ChoiceField(choices=list(MODES.items()))
    policy = forms.ChoiceField(label="Ask for approval", choices=list(POLICIES.items()))
    folder = forms.CharField(
        label="Working directory",
        required=False,
        widget=forms.TextInput({"placeholder": "The repository's root"}),
    )
    effort = forms.TypedChoiceField(
        label="Reasoning effort", choices=EFFORTS, required=False, empty_value="default"
    )
    web_search = forms.BooleanField(
        label="Let the model search the web", required=False, help_text="Where its provider can."
    )
    auto_compact = forms.BooleanField(
        label="Compact when the context is full", required=False, initial=True
    )


class OptionsForm(RulesForm):
    """Posts what it showed too, so that an old tab changes only what was changed in it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for field in self.fields.values():
            field.show_hidden_initial = True


class DecisionForm(forms.Form):
    key = forms.CharField()
    decision = forms.ChoiceField(
        choices=[(each, each) for each in ("once", "thread", "repository", "denied")]
    )
    message = forms.CharField(required=False)


class LinesField(forms.JSONField):
    def __init__(self) -> None:
        super().__init__(required=False)

    def clean(self, value: object) -> list[str]:
        lines = super().clean(value) or []
        if not (isinstance(lines, list) and all(isinstance(line, str) for line in lines)):
            raise forms.ValidationError("Enter a list of lines.")
        return lines


class CommentForm(forms.Form):
    id = forms.SlugField(required=False, max_length=32)
    path = forms.CharField(max_length=4096)
    side = forms.ChoiceField(choices=[("old", "old"), ("new", "new")])
    line = forms.IntegerField(min_value=1, max_value=10**9)
    code = forms.CharField(required=False, strip=False)
    before = LinesField()
    after = LinesField()
    text = forms.CharField(label="Comment", max_length=5000)


class GapForm(forms.Form):
    """A gap in a file's diff, and the lines of it to show. 0 stands for the file's end."""

    first = forms.IntegerField(min_value=1)
    last = forms.IntegerField(min_value=0)
    start = forms.IntegerField(min_value=1)
    end = forms.IntegerField(min_value=0)
