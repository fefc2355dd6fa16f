from django.urls import path

from webapp.forges import manifest_views, views

urlpatterns = [
    path("new/", views.choose, name="forge_choose"),
    path("new/<slug:kind>/", views.connect, name="forge_new"),
    path("app/", manifest_views.start, name="forge_app_new"),
    path("app/created/", manifest_views.created, name="forge_app_created"),
    path("app/installed/<uuid:name>/", manifest_views.installed, name="forge_app_installed"),
    path("<int:pk>/", views.edit, name="forge"),
    path("<int:pk>/signing/", views.change_signing, name="forge_signing"),
]
