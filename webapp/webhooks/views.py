from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import Role, teams_of
from webapp.accounts.page_team import show_team
from webapp.accounts.shown_once import redirect_with_secret, shows_secret
from webapp.lib.forms import errors_on
from webapp.lib.paging import read_page
from webapp.lib.views import errors_as_messages
from webapp.webhooks import actions, present
from webapp.webhooks.models import Delivery, Webhook
from webapp.webhooks.schemas import NewWebhook, WebhookChange

PAGE_SIZE = 30


class NewWebhookForm(forms.Form):
    url = forms.CharField(
        label="Address",
        widget=forms.TextInput({"placeholder": "https://example.com/hooks/treadle"}),
    )
    name = forms.CharField(required=False, help_text="By default, the host's name.")
    include_limited = forms.BooleanField(
        label="Also send the tasks of limited repositories", required=False
    )


class WebhookForm(NewWebhookForm):
    url = forms.CharField(
        label="New address", required=False, help_text="Leave it empty to keep it."
    )
    name = forms.CharField()
    enabled = forms.BooleanField(label="Send to this webhook", required=False)


def _webhook(request: SignedInRequest, pk: int) -> Webhook:
    return get_object_or_404(Webhook, team__in=teams_of(request.user, Role.ADMIN), pk=pk)


@shows_secret
def webhook_list(request: SignedInRequest, secret: str) -> HttpResponse:
    team = current_team(request.user, Role.ADMIN)
    form = NewWebhookForm(request.POST or None)
    if form.is_valid():
        with errors_on(form):
            made = actions.add_webhook(request.user, team, NewWebhook(**form.cleaned_data))
            return redirect_with_secret("webhooks", made.secret)
    webhooks = list(team.webhooks.order_by("pk"))
    context = {
        "form": form,
        "rows": [(each, _is_failing(each)) for each in webhooks],
        "with_new_secret": next((each for each in webhooks if each.secret == secret), None),
    }
    return render(request, "webhooks/list.html", context)


def _is_failing(webhook: Webhook) -> bool:
    latest = webhook.deliveries.order_by(*present.NEWEST_FIRST).first()
    return bool(latest and latest.problem)


def webhook_page(request: SignedInRequest, pk: int) -> HttpResponse:
    webhook = _webhook(request, pk)
    show_team(request.user, webhook.team)
    initial = present.webhook(webhook).model_dump(exclude={"url"})
    form = WebhookForm(request.POST or None, initial=initial)
    if form.is_valid():
        with errors_on(form):
            change = form.cleaned_data | {"url": form.cleaned_data["url"] or None}
            actions.change_webhook(request.user, webhook, WebhookChange(**change))
            messages.success(request, "Saved.")
            return redirect("webhook", pk)
    rows, cursor = read_page(
        webhook.deliveries.select_related("thread__repository"),
        present.NEWEST_FIRST,
        PAGE_SIZE,
        request.GET.get("after", ""),
    )
    context = {
        "webhook": webhook,
        "form": form,
        "deliveries": [present.delivery(each) for each in rows],
        "is_sending": any(each.state == "pending" for each in rows),
        "next": cursor,
    }
    return render(request, "webhooks/webhook.html", context)


@require_POST
def send_test(request: SignedInRequest, pk: int) -> HttpResponse:
    with errors_as_messages(request):
        actions.send_test(request.user, _webhook(request, pk))
    return redirect("webhook", pk)


@require_POST
def resend(request: SignedInRequest, pk: int, message_id: str) -> HttpResponse:
    try:
        with errors_as_messages(request):
            actions.resend(request.user, actions.find_delivery(_webhook(request, pk), message_id))
    except Delivery.DoesNotExist:
        raise Http404 from None
    return redirect("webhook", pk)


@require_POST
def replace_secret(request: SignedInRequest, pk: int) -> HttpResponse:
    webhook = actions.replace_secret(request.user, _webhook(request, pk))
    show_team(request.user, webhook.team)
    return redirect_with_secret("webhooks", webhook.secret)


@require_POST
def remove(request: SignedInRequest, pk: int) -> HttpResponse:
    actions.remove_webhook(request.user, webhook := _webhook(request, pk))
    messages.success(request, f"Removed {webhook}.")
    return redirect("webhooks")
