from django import forms
from django.contrib.auth.password_validation import validate_password

from webapp.accounts.actions import UNCLAIMED_EMAIL
from webapp.accounts.models import Team, User
from webapp.forms import CountField


class FirstAdminForm(forms.Form):
    name = forms.CharField(
        label="Your name", max_length=100, widget=forms.TextInput({"autofocus": True})
    )
    email = forms.EmailField(
        max_length=254,
        help_text="You sign in with it.",
        widget=forms.EmailInput({"autocomplete": "username"}),
    )
    password = forms.CharField(
        strip=False,
        validators=[validate_password],
        help_text="At least 8 characters.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )

    def clean_email(self) -> str:
        email: str = self.cleaned_data["email"].lower()
        if email == UNCLAIMED_EMAIL or User.objects.filter(email=email).exists():
            raise forms.ValidationError("Another account has this address.")
        return email


class TeamForm(forms.ModelForm[Team]):
    class Meta:
        model = Team
        fields = ["name", "instructions", "max_steps", "max_minutes", "max_tokens"]
        labels = {
            "max_steps": "Most steps in a turn",
            "max_minutes": "Most minutes of work in a turn",
            "max_tokens": "Most tokens in a turn",
        }
        help_texts = {
            "instructions": "Given to the agent in every task of the team.",
            "max_tokens": "A turn that reaches a limit ends with its work kept. 0 is no limit.",
        }
        widgets = {"instructions": forms.Textarea({"rows": 5})}
        field_classes = dict.fromkeys(["max_steps", "max_minutes", "max_tokens"], CountField)
