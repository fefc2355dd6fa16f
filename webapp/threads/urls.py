from typing import Any

from django.urls import path

from webapp.threads import commands, consumers, diff_views, views

urlpatterns = [
    path("", views.home, name="home"),
    path("tasks/<uuid:pk>/", views.task, name="task"),
    path("tasks/<uuid:pk>/until/<int:last>/", views.earlier, name="task_earlier"),
    path("tasks/<uuid:pk>/changes/", diff_views.pane, name="task_changes"),
    path("tasks/<uuid:pk>/comments/", diff_views.save_comment, name="task_comment"),
    path("tasks/<uuid:pk>/comments/delete/", diff_views.delete_comment, name="task_uncomment"),
    path("tasks/<uuid:pk>/comments/send/", diff_views.send_comments, name="task_send_comments"),
    path("repositories/<int:pk>/files/", views.file_names, name="repository_files"),
    path("tasks/<uuid:pk>/patch/", views.patch, name="task_patch"),
    path("tasks/<uuid:pk>/context/", views.context, name="task_context"),
    path("tasks/<uuid:pk>/options/", views.options, name="task_options"),
    path("tasks/<uuid:pk>/images/<slug:name>", views.image, name="task_image"),
    path("tasks/<uuid:pk>/message/", commands.message, name="task_message"),
    path("tasks/<uuid:pk>/retry/", commands.retry, name="task_retry"),
    path("tasks/<uuid:pk>/stop/", commands.stop, name="task_stop"),
    path("tasks/<uuid:pk>/compact/", commands.compact, name="task_compact"),
    path("tasks/<uuid:pk>/decide/", commands.decide, name="task_decide"),
    path("tasks/<uuid:pk>/rules/", commands.rules, name="task_rules"),
    path("tasks/<uuid:pk>/allow-host/", commands.allow_host, name="task_allow_host"),
    path("repositories/<int:pk>/environment/try/", views.try_environment, name="environment_try"),
    path("tasks/<uuid:pk>/revoke/", commands.revoke, name="task_revoke"),
    path("tasks/<uuid:pk>/carry-out/", commands.carry_out, name="task_carry_out"),
    path("tasks/<uuid:pk>/fork/<int:event>/", commands.fork, name="task_fork"),
    path("tasks/<uuid:pk>/zdr/", commands.zdr, name="task_zdr"),
    path("tasks/<uuid:pk>/archive/", commands.archive, name="task_archive"),
    path("tasks/<uuid:pk>/unarchive/", commands.unarchive, name="task_unarchive"),
    path("tasks/<uuid:pk>/keep/", commands.keep, name="task_keep"),
    path("tasks/<uuid:pk>/erase/", commands.erase, name="task_erase"),
    path("repositories/<int:pk>/zdr/", views.repository_zdr, name="repository_zdr"),
]

_consumers: dict[str, Any] = {
    "ws/tasks/": consumers.TaskListConsumer,
    "ws/tasks/<uuid:pk>/": consumers.TaskConsumer,
}
websockets: list[Any] = [path(route, consumer.as_asgi()) for route, consumer in _consumers.items()]
