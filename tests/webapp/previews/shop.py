"""The app that the gateway's tests run in a sandbox: Django with its checks on, and a websocket."""

import asyncio

import uvicorn
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import HttpResponse, JsonResponse, StreamingHttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect
from django.urls import path

settings.configure(
    DEBUG=True,
    SECRET_KEY="shop",
    ROOT_URLCONF=__name__,
    DATA_UPLOAD_MAX_MEMORY_SIZE=None,
    MIDDLEWARE=[
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.middleware.clickjacking.XFrameOptionsMiddleware",
    ],
)


def echo(request):
    headers = {name.lower(): value for name, value in request.headers.items()}
    seen = {"path": request.get_full_path(), "size": len(request.body)}
    return JsonResponse({"token": get_token(request), "headers": headers, **seen})


def greedy(request):
    headers = {"X-Accel-Redirect": "/x", "Clear-Site-Data": '"*"', "Cache-Control": "max-age=99"}
    headers["Content-Security-Policy"] = "frame-ancestors *; img-src 'self'"
    response = HttpResponse(headers=headers)
    response.set_cookie("wide", "1", domain="localhost", samesite="Strict")
    response.set_cookie("__Host-treadle_preview", "mine")
    return response


async def endless():
    yield b"first\n"
    await asyncio.Event().wait()


urlpatterns = [
    path("echo", echo),
    path("greedy", greedy),
    path("moved", lambda request: redirect(request.build_absolute_uri("/echo?a=1"))),
    path("endless", lambda request: StreamingHttpResponse(endless())),
]


async def application(scope, receive, send):
    if scope["type"] == "http":
        return await pages(scope, receive, send)
    await receive()
    await send({"type": "websocket.accept", "subprotocol": "chat"})
    await send({"type": "websocket.send", "text": dict(scope["headers"])[b"origin"].decode()})
    while (message := await receive())["type"] == "websocket.receive":
        if message.get("text") == "bye":
            return await send({"type": "websocket.close", "code": 4001, "reason": "Bye"})
        await send({**message, "type": "websocket.send"})
    return None


pages = get_asgi_application()
uvicorn.run(application, port=8001, lifespan="off", log_level="error")
