from django.urls import path

from webapp.pulls import commands

urlpatterns = [
    path("tasks/", commands.start, name="task_start"),
]
