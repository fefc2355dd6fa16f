from django import forms
from django.http import QueryDict

from webapp.accounts.models import Team
from webapp.providers.models import offered_models
from webapp.repos.models import attached_repositories


class MessageForm(forms.Form):
    prompt = forms.CharField(required=False)

    def __init__(self, data: QueryDict | None, team: Team) -> None:
        super().__init__(data)
        self.models = offered_models(team)
        self.fields["model"] = forms.ModelChoiceField(self.models, required=False)


class TaskForm(forms.Form):
    prompt = forms.CharField(required=False)
    branch = forms.CharField(required=False, max_length=500)

    def __init__(self, data: QueryDict | None, team: Team) -> None:
        super().__init__(data)
        self.models = offered_models(team)
        self.repositories = attached_repositories(team).filter(ready=True)
        self.fields["model"] = forms.ModelChoiceField(self.models)
        self.fields["repository"] = forms.ModelChoiceField(self.repositories)
