from django import forms

from webapp.lib.forms import SecretField


class TokensForm(forms.Form):
    app_token = SecretField(label="App-level token", required=False, help_text="xapp-…")
    bot_token = SecretField(label="Bot token", required=False, help_text="xoxb-…")


class LinkForm(forms.Form):
    email = forms.EmailField(
        label="Your email address in Slack",
        help_text="Enter only your own. Whoever holds that Slack account can then act as you.",
    )
