from django.urls import path

from webapp.onboarding import views

urlpatterns = [
    path("first-run/", views.first_run, name="first_run"),
    path("settings/", views.team_settings, name="settings"),
    path("sample/", views.sample, name="sample"),
]
