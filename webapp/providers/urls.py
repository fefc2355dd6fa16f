from django.urls import path

from webapp.providers import views

urlpatterns = [
    path("new/", views.edit, name="provider_new"),
    path("new/test/", views.try_connection, name="provider_test"),
    path("<int:pk>/", views.edit, name="provider"),
    path("<int:pk>/test/", views.try_connection, name="provider_test"),
    path("<int:pk>/remove/", views.remove, name="provider_remove"),
    path("<int:pk>/models/<int:model_pk>/", views.edit_model, name="provider_model"),
]
