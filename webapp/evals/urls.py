from django.urls import path

from webapp.evals import actions, views

urlpatterns = [
    path("", views.list_evals, name="evals"),
    path("new/", views.new_eval, name="eval_new"),
    path("<uuid:pk>/", views.show_eval, name="eval"),
    path("<uuid:pk>/stop/", views.act, {"action": actions.stop_eval}, name="eval_stop"),
    path("<uuid:pk>/resume/", views.act, {"action": actions.resume_eval}, name="eval_resume"),
    path("<uuid:pk>/erase/", views.act, {"action": actions.erase_eval}, name="eval_erase"),
]
