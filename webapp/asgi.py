import os
from typing import Any

import django

from webapp.lib.handler import Handler

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "webapp.settings")
django.setup(set_prefix=False)
pages = Handler()

# These import models, so Django must be set up first.
from channels.routing import ProtocolTypeRouter, URLRouter  # noqa: E402

from webapp.api.streaming import with_streams  # noqa: E402
from webapp.lib.body_limit import limit_bodies  # noqa: E402
from webapp.lib.socket_auth import with_user  # noqa: E402
from webapp.pages.urls import websockets  # noqa: E402
from webapp.previews.gateway import with_previews  # noqa: E402

treadle: Any = ProtocolTypeRouter(
    {
        "http": limit_bodies(with_streams(pages)),
        "websocket": with_user(URLRouter(websockets)),
    }
)
application = with_previews(treadle)
