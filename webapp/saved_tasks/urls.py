from django.urls import path

from webapp.saved_tasks import views

urlpatterns = [
    path("saved/", views.list_saved, name="saved_tasks"),
    path("saved/new/", views.new, name="saved_task_new"),
    path("saved/<uuid:pk>/", views.show, name="saved_task"),
    path("saved/<uuid:pk>/edit/", views.edit, name="saved_task_edit"),
    path("saved/<uuid:pk>/fields/", views.composer_fields, name="saved_task_fields"),
    path("saved/<uuid:pk>/run/", views.run, name="saved_task_run"),
    path("saved/<uuid:pk>/pause/", views.pause, name="saved_task_pause"),
    path("saved/<uuid:pk>/resume/", views.resume, name="saved_task_resume"),
    path("saved/<uuid:pk>/delete/", views.delete, name="saved_task_delete"),
    path("saved/<uuid:pk>/webhook/", views.webhook, name="saved_task_webhook"),
    path("saved/<uuid:pk>/webhook/remove/", views.remove_webhook, name="saved_task_webhook_remove"),
    path("hooks/saved/<uuid:pk>/", views.receive, name="saved_task_hook"),
    path("hooks/saved/<uuid:pk>", views.receive),  # A sender would not repeat its POST after a 301.
]
