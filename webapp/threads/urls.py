from typing import Any

from django.urls import path

from webapp.threads import consumers, views

urlpatterns = [
    path("", views.home, name="home"),
    path("tasks/<uuid:pk>/", views.task, name="task"),
    path("tasks/<uuid:pk>/until/<int:last>/", views.earlier, name="task_earlier"),
    path("tasks/<uuid:pk>/changes/", views.changes, name="task_changes"),
    path("tasks/<uuid:pk>/patch/", views.patch, name="task_patch"),
    path("tasks/<uuid:pk>/message/", views.message, name="task_message"),
    path("tasks/<uuid:pk>/retry/", views.retry, name="task_retry"),
    path("tasks/<uuid:pk>/stop/", views.stop, name="task_stop"),
]

_consumers: dict[str, Any] = {
    "ws/tasks/": consumers.TaskListConsumer,
    "ws/tasks/<uuid:pk>/": consumers.TaskConsumer,
}
websockets: list[Any] = [path(route, consumer.as_asgi()) for route, consumer in _consumers.items()]
