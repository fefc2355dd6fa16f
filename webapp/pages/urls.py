from typing import Any

from django.urls import path

from webapp.pages import comparing, consumers, diffs, onboarding, publishing, task_actions, tasks

urlpatterns = [
    path("", tasks.home, name="home"),
    path("tasks/", task_actions.start, name="task_start"),
    path("tasks/<uuid:pk>/", tasks.task, name="task"),
    path("tasks/<uuid:pk>/until/<int:last>/", tasks.earlier, name="task_earlier"),
    path("tasks/<uuid:pk>/changes/", diffs.pane, name="task_changes"),
    path("tasks/<uuid:pk>/comments/", diffs.save_comment, name="task_comment"),
    path("tasks/<uuid:pk>/comments/delete/", diffs.delete_comment, name="task_uncomment"),
    path("tasks/<uuid:pk>/comments/send/", diffs.send_comments, name="task_send_comments"),
    path("repositories/<int:pk>/files/", tasks.file_names, name="repository_files"),
    path("tasks/<uuid:pk>/patch/", tasks.patch, name="task_patch"),
    path("tasks/<uuid:pk>/context/", tasks.context, name="task_context"),
    path("tasks/<uuid:pk>/options/", tasks.options, name="task_options"),
    path("tasks/<uuid:pk>/images/<slug:name>", tasks.image, name="task_image"),
    path("tasks/<uuid:pk>/message/", task_actions.message, name="task_message"),
    path("tasks/<uuid:pk>/retry/", task_actions.retry, name="task_retry"),
    path("tasks/<uuid:pk>/stop/", task_actions.stop, name="task_stop"),
    path("tasks/<uuid:pk>/pick/", task_actions.pick, name="task_pick"),
    path("tasks/<uuid:pk>/attempts/", comparing.page, name="task_attempts"),
    path("tasks/<uuid:pk>/compare/", comparing.compare, name="task_compare"),
    path("tasks/<uuid:pk>/compact/", task_actions.compact, name="task_compact"),
    path("tasks/<uuid:pk>/decide/", task_actions.decide, name="task_decide"),
    path("tasks/<uuid:pk>/rules/", task_actions.rules, name="task_rules"),
    path("tasks/<uuid:pk>/allow-host/", task_actions.allow_host, name="task_allow_host"),
    path("repositories/<int:pk>/environment/try/", tasks.try_environment, name="environment_try"),
    path("tasks/<uuid:pk>/revoke/", task_actions.revoke, name="task_revoke"),
    path("tasks/<uuid:pk>/carry-out/", task_actions.carry_out, name="task_carry_out"),
    path("tasks/<uuid:pk>/fork/<int:event>/", task_actions.fork, name="task_fork"),
    path("tasks/<uuid:pk>/zdr/", task_actions.zdr, name="task_zdr"),
    path("tasks/<uuid:pk>/archive/", task_actions.archive, name="task_archive"),
    path("tasks/<uuid:pk>/unarchive/", task_actions.unarchive, name="task_unarchive"),
    path("tasks/<uuid:pk>/keep/", task_actions.keep, name="task_keep"),
    path("tasks/<uuid:pk>/erase/", task_actions.erase, name="task_erase"),
    path("repositories/<int:pk>/zdr/", tasks.repository_zdr, name="repository_zdr"),
    path("tasks/<uuid:pk>/publish/", publishing.publish, name="task_publish"),
    path("tasks/<uuid:pk>/check/", publishing.check, name="task_check"),
    path("tasks/<uuid:pk>/update/", publishing.update, name="task_update"),
    path("tasks/<uuid:pk>/fix-ci/", publishing.fix_ci, name="task_fix_ci"),
    path("tasks/estimate/", tasks.estimate, name="task_estimate"),
    path("tasks/issues/", publishing.issues, name="task_issues"),
    path("tasks/<uuid:pk>/publication/", publishing.publication, name="task_publication"),
    path("first-run/", onboarding.first_run, name="first_run"),
    path("settings/", onboarding.team_settings, name="settings"),
    path("sample/", onboarding.sample, name="sample"),
]

_consumers: dict[str, Any] = {
    "ws/tasks/": consumers.TaskListConsumer,
    "ws/tasks/<uuid:pk>/": consumers.TaskConsumer,
    "ws/tasks/<uuid:pk>/attempts/": comparing.ComparisonConsumer,
}
websockets: list[Any] = [path(route, consumer.as_asgi()) for route, consumer in _consumers.items()]
