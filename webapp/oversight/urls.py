from django.urls import include, path

from webapp.oversight.views import retention, task, team

_task = [
    path("", task.task, name="review_task"),
    path("images/<slug:name>", task.image, name="review_image"),
    path("attachments/<slug:name>", task.attachment, name="review_attachment"),
    path("changes/", task.changes, name="review_changes"),
    path("export.<slug:form>", task.export, name="review_export"),
    path("verdict/", task.verdict, name="review_verdict"),
    path("notes/", task.note, name="review_note"),
    path("notes/<int:note>/delete/", task.delete_note, name="review_note_delete"),
    path("requests/", task.steps, name="review_steps"),
    path("requests/<int:number>/", task.model_request, name="review_request"),
    path("requests/<int:number>.json", task.raw_request, name="review_request_raw"),
    path("requests/of/<int:event>/", task.request_of, name="review_request_of"),
]

urlpatterns = [
    path("review/", team.tasks, name="review"),
    path("review/tasks.csv", team.tasks_csv, name="review_csv"),
    path("review/queue/", team.queue, name="review_queue"),
    path("review/usage/", team.usage_page, name="usage"),
    path("review/usage.csv", team.usage_csv, name="usage_csv"),
    path("review/tasks/<uuid:pk>/", include(_task)),
    path("settings/retention/", retention.retention, name="retention"),
]
