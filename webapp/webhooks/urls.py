from django.urls import path

from webapp.webhooks import views

urlpatterns = [
    path("", views.webhook_list, name="webhooks"),
    path("<int:pk>/", views.webhook_page, name="webhook"),
    path("<int:pk>/test/", views.send_test, name="webhook_test"),
    path("<int:pk>/secret/", views.replace_secret, name="webhook_secret"),
    path("<int:pk>/remove/", views.remove, name="webhook_remove"),
    path("<int:pk>/deliveries/<slug:message_id>/resend/", views.resend, name="webhook_resend"),
]
