"""GitHub's published OpenAPI description, as a judge of requests and replies."""

import json
import re
from functools import cache

from jsonschema import Draft4Validator, validators
from jsonschema.exceptions import best_match

from tests.support import missing
from tests.support.gitea import CACHE


def _load(name):
    if not (CACHE / name).exists():
        missing(f"{name}, which scripts/setup --dev fetches")
    return json.loads((CACHE / name).read_bytes())


@cache
def description():
    return _load("openapi-24.0.0.json")


def webhook_examples():
    return {each["name"]: each["examples"] for each in _load("webhooks-examples-7.6.1.json")}


def resolved(node):
    while "$ref" in node:
        parts, node = node["$ref"].split("/")[1:], description()
        for part in parts:
            node = node[part]
    return node


def _or_null(check):
    """OpenAPI 3.0 says `nullable` where JSON Schema has a type."""

    def checked(validator, value, instance, schema):
        if not (instance is None and schema.get("nullable")):
            yield from check(validator, value, instance, schema)

    return checked


def _follow(validator, _, instance, schema):
    yield from validator.descend(instance, resolved(schema))


_KEYWORDS = {name: _or_null(check) for name, check in Draft4Validator.VALIDATORS.items()}
_Validator = validators.extend(Draft4Validator, _KEYWORDS | {"$ref": _follow})


def _validate(value, schema, what):
    error = best_match(_Validator(schema).iter_errors(value))
    assert not error, f"{what}, at {error.json_path}: {error.message[:300]}"


def filled(schema, given):
    """`given`, with a blank for each field that the schema requires and it leaves out."""
    schema = resolved(schema)
    if given is None:
        return None
    if given is ... and schema.get("nullable"):
        return None
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        tries = [filled(each, given) for each in choices]
        return next((each for each in tries if _Validator(schema).is_valid(each)), tries[0])
    for part in schema.get("allOf", ()):
        given = filled(part, given)
    if isinstance(given, list):
        return [filled(schema.get("items", {}), each) for each in given]
    if "properties" in schema and (given is ... or isinstance(given, dict)):
        fields = dict.fromkeys(schema.get("required", ()), ...) | ({} if given is ... else given)
        return {k: filled(schema["properties"].get(k, {}), v) for k, v in fields.items()}
    if given is not ...:
        return given
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("format") == "date-time":
        return "2020-01-01T00:00:00Z"
    blanks = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}
    return blanks.get(schema.get("type"), {})


class Operation:
    def __init__(self, method, template):
        self.name = f"{method} {template}"
        self._spec = description()["paths"][template][method.lower()]

    def check_request(self, query, body):
        known = {p["name"]: p for p in map(resolved, self._spec.get("parameters", ()))}
        for name, text in query.items():
            assert known.get(name, {}).get("in") == "query", f"{self.name} takes no {name}"
            schema = resolved(known[name]["schema"])
            _validate(int(text) if schema.get("type") == "integer" else text, schema, name)
            if schema.get("format") == "date-time":
                assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", text), text
        wanted = self._spec.get("requestBody")
        if body is None:
            assert not (wanted and wanted.get("required")), f"{self.name} needs a body"
            return
        assert wanted, f"{self.name} takes no body"
        schema = resolved(wanted["content"]["application/json"]["schema"])
        _validate(body, schema, f"The request {self.name}")
        if "properties" in schema:
            assert set(body) <= set(schema["properties"]), f"{self.name} got an unknown field"

    def reply(self, status, given):
        """Makes it whole, and checks it."""
        described = self._spec["responses"].get(str(status))
        # The description leaves out most of the errors and redirects that any operation can give.
        assert described or status >= 300, f"{self.name} does not answer {status}"
        fallback = {"application/json": {"schema": {"$ref": "#/components/schemas/basic-error"}}}
        content = resolved(described).get("content") if described else fallback
        if given is None or not content:
            return given
        schema = content["application/json"]["schema"]
        whole = filled(schema, given)
        _validate(whole, schema, f"The reply to {self.name}")
        return whole
