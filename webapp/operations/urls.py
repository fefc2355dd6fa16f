from django.urls import path

from webapp.operations import views

urlpatterns = [path("settings/workers/", views.workers, name="workers")]
