"""The OpenAPI schema, derived from the types and tables that the code itself uses."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import fields, is_dataclass
from datetime import datetime
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ResolvedComponent
from drf_spectacular.utils import OpenApiResponse

from recommender.api.errors import ERROR_CODES, ErrorResponse
from recommender.files.schema import (
    CLEAR,
    EXPORTED_AT,
    MAX_EMBEDDING_DIMENSION,
    MIN_EMBEDDING_DIMENSION,
    FieldSpec,
    FieldType,
    TableSchema,
)

Schema = dict[str, Any]
ViewDecorator = Callable[[Callable[..., object]], Callable[..., object]]

OPTIONAL = {"required": False}  # the metadata of a dataclass field that a response may omit

_PRIMITIVE_SCHEMAS: dict[Any, Schema] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    datetime: {"type": "string", "format": "date-time"},
    dict: {"type": "object", "additionalProperties": True},
}
_FILE_ONLY_FIELDS = {CLEAR, EXPORTED_AT, "valid_from", "words"}
# Generated clients depend on these component names, which differ from the class names.
_COMPONENT_NAMES = {
    "DeletionResponse": "Deleted",
    "ErrorDetail": "Error",
    "ErrorResponse": "Failure",
    "Explanation": "Why",
    "IngestResponse": "Receipt",
    "ItemsIngestResponse": "ItemsReceipt",
    "MergeResponse": "Merged",
    "SnapshotResponse": "Closed",
}
_components: dict[str, Schema] = {}


def build_type_schema(hint: Any) -> Schema:
    """Return the schema of `hint`: a response dataclass, or the type of one of its fields."""
    if is_dataclass(hint) and isinstance(hint, type):
        properties = {field.name: build_type_schema(field.type) for field in fields(hint)}
        required = [field.name for field in fields(hint) if field.metadata != OPTIONAL]
        name = _COMPONENT_NAMES.get(hint.__name__, hint.__name__)
        return register_component(name, build_object_schema(properties, *required))
    if isinstance(hint, UnionType):
        (value_type,) = set(get_args(hint)) - {NoneType}
        return _make_nullable(build_type_schema(value_type))
    if get_origin(hint) is list:
        return {"type": "array", "items": build_type_schema(get_args(hint)[0])}
    return dict(_PRIMITIVE_SCHEMAS[get_origin(hint) or hint])


def build_object_schema(properties: dict[str, Schema], *required: str) -> Schema:
    return {"type": "object", "properties": properties, "required": list(required)}


def build_batch_schema(table: TableSchema, max_rows: int) -> Schema:
    """Return the schema of a request body with up to `max_rows` rows of `table`."""
    # An event with an event_id may omit its timestamp.
    required = [name for name in table.required_fields if name != "timestamp"]
    properties = {
        name: build_field_schema(field)
        if name in required
        else _make_nullable(build_field_schema(field))
        for name, field in table.fields.items()
        if name not in _FILE_ONLY_FIELDS
    }
    row = register_component(f"{table.name.title()}Row", build_object_schema(properties, *required))
    return {"type": "array", "items": row, "maxItems": max_rows}


def build_field_schema(field: FieldSpec) -> Schema:
    match field.type:
        case FieldType.TIME:
            return build_type_schema(datetime)
        case FieldType.NUMBER:
            return {"type": "number", "minimum": field.min_value, "maximum": field.max_value}
        case FieldType.CHOICE:
            return {"type": "string", "enum": list(field.choices)}
        case FieldType.HTML:
            limit = f"The first {field.max_length:,} characters of its text are kept."
            return {"type": "string", "description": f"Plain text or HTML. {limit}"}
        case FieldType.EMBEDDING:
            return {
                "type": "array",
                "items": {"type": "number"},
                "minItems": MIN_EMBEDDING_DIMENSION,
                "maxItems": MAX_EMBEDDING_DIMENSION,
                "description": "From any encoder; not zero, and of one dimension for the site.",
            }
        case FieldType.PAIRS:
            scalars = [build_type_schema(str), build_type_schema(float), build_type_schema(bool)]
            values = {"type": "array", "items": {"oneOf": scalars}}
            return {"type": "object", "additionalProperties": {"oneOf": [*scalars, values]}}
    return {"type": "string", "maxLength": field.max_length}


def build_responses(
    response_type: type, description: str, *extra_statuses: int
) -> dict[int, OpenApiResponse]:
    """Document a 200 with `response_type`, the common errors, and the errors `extra_statuses`."""
    errors = {
        status: OpenApiResponse(build_type_schema(ErrorResponse), f"`{ERROR_CODES[status]}`")
        for status in (400, 401, 403, 429, 503, *extra_statuses)
    }
    errors[414] = OpenApiResponse(description="The web server takes no URL over 64 kB.")
    errors[431] = OpenApiResponse(description="The URL and headers are far too long.")
    success = OpenApiResponse(build_type_schema(response_type), description)
    return {200: success, **dict(sorted(errors.items()))}


def _make_nullable(schema: Schema) -> Schema:
    choices = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
    return schema | choices | {"nullable": True}


def register_component(name: str, schema: Schema) -> Schema:
    """Store `schema` as the component `name`, and return a reference to it."""
    _components[name] = schema
    return {"$ref": f"#/components/schemas/{name}"}


class EndpointSchema(AutoSchema):
    security_name = "ApiKey"
    security_scheme = {"type": "http", "scheme": "bearer", "description": "From `create_api_key`."}

    def get_auth(self) -> list[dict[str, Any]]:
        kind = ResolvedComponent.SECURITY_SCHEMA
        self._add_to_registry(self.security_name, kind, self.security_scheme)
        for name, schema in _components.items():
            self._add_to_registry(name, ResolvedComponent.SCHEMA, schema)
        return [{self.security_name: []}]

    def _get_request_body(self, direction: Any = "request") -> Schema | None:
        body = super()._get_request_body(direction)  # type: ignore[no-untyped-call]
        return body | {"required": True} if body else None

    def get_description(self) -> str:  # type: ignore[override]
        scope = self.view.scopes[self.method]  # type: ignore[attr-defined]
        return f"{super().get_description()}\n\nNeeds the `{scope}` scope."

    def _add_to_registry(self, name: str, kind: str, schema: Schema) -> None:
        # drf-spectacular replaces enums with references in place, valid in one document only.
        component = ResolvedComponent(name, kind, deepcopy(schema), name)  # type: ignore[no-untyped-call]
        self.registry.register_on_missing(component)
