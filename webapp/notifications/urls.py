from django.urls import path

from webapp.notifications import views

urlpatterns = [
    path("notifications/", views.preferences, name="notifications"),
    path("notifications/test/", views.send_test, name="notification_test"),
    path("tasks/<uuid:pk>/watching/", views.watching, name="task_watching"),
]
