from django.urls import include, path

from webapp.oversight import retention_views, task_views, views

_task = [
    path("", task_views.task, name="review_task"),
    path("images/<slug:name>", task_views.image, name="review_image"),
    path("changes/", task_views.changes, name="review_changes"),
    path("export.<slug:form>", task_views.export, name="review_export"),
    path("verdict/", task_views.verdict, name="review_verdict"),
    path("notes/", task_views.note, name="review_note"),
    path("notes/<int:note>/delete/", task_views.delete_note, name="review_note_delete"),
    path("requests/", task_views.steps, name="review_steps"),
    path("requests/<int:number>/", task_views.model_request, name="review_request"),
    path("requests/<int:number>.json", task_views.raw_request, name="review_request_raw"),
    path("requests/of/<int:event>/", task_views.request_of, name="review_request_of"),
]

urlpatterns = [
    path("review/", views.tasks, name="review"),
    path("review/tasks.csv", views.tasks_csv, name="review_csv"),
    path("review/queue/", views.queue, name="review_queue"),
    path("review/usage/", views.usage_page, name="usage"),
    path("review/usage.csv", views.usage_csv, name="usage_csv"),
    path("review/tasks/<uuid:pk>/", include(_task)),
    path("settings/retention/", retention_views.retention, name="retention"),
]
