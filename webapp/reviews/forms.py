from django import forms
from django.http import QueryDict

from webapp.lib.form_merging import MergingForm
from webapp.providers.models import Model, offered_models
from webapp.reviews.models import MAX_FIX_ROUNDS, ReviewSettings


class _ModelField(forms.ModelChoiceField[Model]):
    def label_from_instance(self, model: Model) -> str:
        return f"{model.name} at {model.provider.name}"


class SettingsForm(MergingForm, forms.ModelForm[ReviewSettings]):
    fix_rounds = forms.IntegerField(
        label="Times that its blocking findings go back to the agent",
        min_value=0,
        max_value=MAX_FIX_ROUNDS,
        help_text="In one turn. What remains is shown on the pull request, which is then a draft.",
    )

    class Meta:
        model = ReviewSettings
        fields = ["model", "least_severity", "reviews_own_changes", "fix_rounds"]
        labels = {
            "least_severity": "Least severity that is posted on a pull request",
            "reviews_own_changes": "Have a second model review Treadle's own changes",
        }
        help_texts = {"least_severity": "The review's page in Treadle has all findings."}

    def __init__(self, data: QueryDict | None, settings: ReviewSettings) -> None:
        super().__init__(data, instance=settings)
        self.fields["model"] = _ModelField(
            offered_models(settings.repository.team),
            required=False,
            label="Model for reviews",
            empty_label="The team's newest",
            help_text="With none chosen, Treadle's own changes get one that did not write them.",
        )


class NewReviewForm(forms.Form):
    url = forms.CharField(label="Address of the pull request", max_length=1000)
    request = forms.CharField(
        label="What to look at most", required=False, widget=forms.Textarea({"rows": 3})
    )
