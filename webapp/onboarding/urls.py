from django.urls import path

from webapp.backoffice.tables import site
from webapp.onboarding import views

urlpatterns = [
    path("first-run/", views.first_run, name="first_run"),
    path("settings/", views.team_settings, name="settings"),
    path("settings/sandboxes/", views.sandboxes, name="sandboxes"),
    path("sample/", views.sample, name="sample"),
    path("admin/", site.urls),
]
