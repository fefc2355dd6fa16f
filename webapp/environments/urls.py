from django.urls import path

from webapp.environments import views

urlpatterns = [
    path("<int:pk>/environment/", views.edit, name="environment"),
    path("<int:pk>/environment/reset/", views.reset, name="environment_reset"),
    path("<int:pk>/environment/allow/", views.allow_contacted, name="environment_allow"),
    path("<int:pk>/environment/automatic/", views.automatic, name="environment_automatic"),
]
