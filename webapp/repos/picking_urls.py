from django.urls import path

from webapp.repos import picking_views

urlpatterns = [
    path("<int:pk>/repositories/", picking_views.pick, name="forge_pick"),
    path("<int:pk>/repositories/attach/", picking_views.attach, name="forge_attach"),
    path("<int:pk>/remove/", picking_views.remove, name="forge_remove"),
]
