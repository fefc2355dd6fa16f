from django.urls import include, path

from webapp.backoffice.tables import site

handler400 = "webapp.api.urls.bad_request"
handler500 = "webapp.lib.views.server_error"

urlpatterns = [
    path("api/", include("webapp.api.urls")),
    path("", include("webapp.pages.urls")),
    path("", include("webapp.pulls.urls")),
    path("", include("webapp.oversight.urls")),
    path("", include("webapp.operations.urls")),
    path("", include("webapp.notifications.urls")),
    path("webhooks/", include("webapp.webhooks.urls")),
    path("", include("webapp.saved_tasks.urls")),
    path("evals/", include("webapp.evals.urls")),
    path("slack/", include("webapp.slack.urls")),
    path("admin/", site.urls),
    path("forges/", include("webapp.forges.urls")),
    path("forges/", include("webapp.repos.picking_urls")),
    path("accounts/", include("webapp.accounts.urls")),
    path("providers/", include("webapp.providers.urls")),
    path("repositories/", include("webapp.repos.urls")),
    path("repositories/", include("webapp.environments.urls")),
]
