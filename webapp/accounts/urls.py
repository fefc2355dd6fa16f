from django.urls import include, path

from webapp.accounts import views

urlpatterns = [
    path("first-admin/<token>/", views.first_admin, name="first_admin"),
    path("team/", views.team, name="team"),
    path("", include("allauth.account.urls")),
]
