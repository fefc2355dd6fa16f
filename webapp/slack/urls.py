from django.urls import path

from webapp.slack import views

urlpatterns = [
    path("", views.overview, name="slack"),
    path("connect/", views.connect, name="slack_connect"),
    path("disconnect/", views.disconnect, name="slack_disconnect"),
    path("link/<token>/", views.confirm_link, name="slack_link"),
    path("unlink/", views.unlink, name="slack_unlink"),
]
