from django.urls import path

from webapp.repos import views

urlpatterns = [
    path("new/", views.attach, name="repository_new"),
    path("<int:pk>/", views.edit, name="repository"),
    path("<int:pk>/check/", views.check, name="repository_check"),
    path("<int:pk>/limit/", views.limit, name="repository_limit"),
    path("<int:pk>/detach/", views.detach, name="repository_detach"),
    path("<int:pk>/mcp/new/", views.add_mcp_server, name="mcp_new"),
    path("<int:pk>/mcp/<int:server_pk>/remove/", views.remove_mcp_server, name="mcp_remove"),
]
