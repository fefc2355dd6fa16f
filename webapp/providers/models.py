from urllib.parse import urlsplit

from django.db import models

from webapp.accounts.models import Team
from webapp.sealing import SecretField


class Provider(models.Model):
    class Source(models.TextChoices):
        PAGE = "page"
        ENVIRONMENT = "environment"
        SAMPLE = "sample"

    team = models.ForeignKey(Team, models.CASCADE, related_name="providers")
    source = models.CharField(max_length=20, choices=Source, default=Source.PAGE)
    base_url = models.CharField(max_length=500, blank=True)
    api_key = SecretField(blank=True)

    @property
    def scripted(self) -> bool:
        return self.source == self.Source.SAMPLE

    @property
    def name(self) -> str:
        return "the sample" if self.scripted else urlsplit(self.base_url).netloc

    def model_names(self) -> list[str]:
        return [model.name for model in self.models.filter(retired=False).order_by("pk")]


class Model(models.Model):
    provider = models.ForeignKey(Provider, models.CASCADE, related_name="models")
    name = models.CharField(max_length=200)
    retired = models.BooleanField(default=False)
    """No longer offered. The row stays for the threads that used it."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "name"], name="one_model_name")]


def offered_models(team: Team) -> models.QuerySet[Model]:
    """The real models that a team can choose from, newest provider first."""
    return (
        Model.objects.filter(provider__team=team, retired=False)
        .exclude(provider__source=Provider.Source.SAMPLE)
        .select_related("provider")
        .order_by("-provider_id", "pk")
    )


def connected_providers(team: Team) -> models.QuerySet[Provider]:
    return Provider.objects.filter(pk__in=offered_models(team).values("provider")).order_by("pk")
