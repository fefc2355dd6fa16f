from django.urls import include, path

from webapp.backoffice.tables import site
from webapp.onboarding import views

urlpatterns = [
    path("first-run/", views.first_run, name="first_run"),
    path("settings/", views.team_settings, name="settings"),
    path("", include("webapp.operations.urls")),
    path("sample/", views.sample, name="sample"),
    path("admin/", site.urls),
]
