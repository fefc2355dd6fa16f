from django.urls import path

from webapp.repos import views

urlpatterns = [
    path("new/", views.attach, name="repository_new"),
    path("<int:pk>/", views.edit, name="repository"),
    path("<int:pk>/check/", views.check, name="repository_check"),
    path("<int:pk>/detach/", views.detach, name="repository_detach"),
]
