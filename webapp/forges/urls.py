from django.urls import path

from webapp.forges import views

urlpatterns = [
    path("new/", views.choose, name="forge_choose"),
    path("new/<slug:kind>/", views.connect, name="forge_new"),
    path("<int:pk>/", views.edit, name="forge"),
]
