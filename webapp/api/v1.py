"""Assembles version 1 of the API and its OpenAPI document."""

from typing import Any

from django.http import Http404, HttpRequest
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.openapi.docs import Swagger
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation
from ninja.parser import Parser

from agent_worker.lib.nesting import load_json
from webapp.api import errors
from webapp.api.access import PersonalToken, TokenThrottle
from webapp.api.routes import (
    changes,
    comments,
    comparing,
    environment,
    evals,
    files,
    forges,
    mcp,
    notifications,
    oversight,
    people,
    previews,
    providers,
    publishing,
    repositories,
    reviews,
    sandboxes,
    saved_tasks,
    slack,
    steering,
    tasks,
    team,
    transcript,
    turns,
    usage,
    webhooks,
)
from webapp.api.schemas import Error

DESCRIPTION = """\
Send a personal token as `Authorization: Bearer treadle_…`. You make one on the page
[Personal tokens](/accounts/tokens/). It acts as you, in one team.

Lists are paged: pass a page's `next` as `cursor`. Every error has the shape `Error`.
Version 1 can gain operations, fields and kinds of event, so skip those that you do not know.
"""


class ObjectParser(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        if not isinstance(body := load_json(request.body), dict):
            raise ValueError("it does not begin with {")
        return body


class Api(NinjaAPI):
    _document: OpenAPISchema | None = None

    def get_openapi_operation_id(self, operation: Operation) -> str:
        """Uses the bare function name, since generated clients name their methods after it."""
        return operation.view_func.__name__

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        """Builds the document only once, since that is slow and anyone may ask for it."""
        if self._document is None:
            self._document = self._completed(super().get_openapi_schema(**options))
        return self._document

    def _completed(self, schema: OpenAPISchema) -> OpenAPISchema:
        error = Error.model_json_schema(ref_template="#/components/schemas/{model}")
        schema["components"]["schemas"] |= error.pop("$defs") | {"Error": error}
        content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
        for path in schema["paths"].values():
            for operation in path.values():
                operation["summary"] = _sentence(operation["summary"])
                operation["responses"]["default"] = {"description": "Error", "content": content}
        return schema


def _sentence(title: str) -> str:
    first, *rest = title.split()
    return " ".join([first, *(word if word.isupper() else word.lower() for word in rest)])


api = Api(
    title="Treadle API",
    version="1",
    description=DESCRIPTION,
    urls_namespace="api",
    auth=PersonalToken(),
    throttle=TokenThrottle(),
    parser=ObjectParser(),
    # The badge of Swagger's validator would be fetched from its makers' site.
    docs=Swagger(settings={"validatorUrl": None, "defaultModelsExpandDepth": 0}),
)
# In the order of the reference page.
for module in (
    *(tasks, comparing, steering, transcript, turns, changes, comments, publishing),
    *(files, sandboxes, previews, reviews, evals, saved_tasks),
    *(repositories, environment, mcp),
    *(team, people, providers, forges, usage, oversight),
    *(notifications, webhooks, slack),
):
    api.add_router("", module.router)
for kind in (Exception, Http404, HttpError, ValidationError):
    api.add_exception_handler(kind, errors.answer)  # type: ignore[arg-type]
