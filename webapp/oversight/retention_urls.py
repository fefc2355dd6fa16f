from django.urls import path

from webapp.oversight.retention import retention

urlpatterns = [path("settings/retention/", retention, name="retention")]
