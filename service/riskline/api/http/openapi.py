"""The OpenAPI document of the JSON calls, made from the protos' descriptors."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from riskline.api.calls import Operation
from riskline.api.http.proto_json import TEXT_FORMS, is_map
from riskline.domain.roles import Role

_Json = dict[str, Any]

_SCALARS: dict[int, _Json] = {
    FieldDescriptor.TYPE_STRING: {"type": "string"},
    FieldDescriptor.TYPE_BYTES: {"type": "string", "contentEncoding": "base64"},
    FieldDescriptor.TYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.TYPE_DOUBLE: {"type": "number", "format": "double"},
    FieldDescriptor.TYPE_INT32: {"type": "integer", "format": "int32"},
    # JSON's numbers cannot hold all of these.
    FieldDescriptor.TYPE_INT64: {"type": "string", "format": "int64"},
}
_ERROR = {
    "type": "object",
    "properties": {"code": {"type": "string"}, "message": {"type": "string"}},
    "required": ["code", "message"],
}


def document(operations: Iterable[Operation]) -> _Json:
    schemas: _Json = {"Error": _ERROR}
    operations = list(operations)
    for operation in operations:
        _message(operation.method.output_type, schemas)
    in_replies = set(schemas)
    paths = {item.path: {"post": _operation(item, schemas)} for item in operations}
    # A request's unknown field is refused, but a later release may add one to any reply.
    for name, schema in schemas.items():
        if name not in in_replies and schema["type"] == "object":
            schema["additionalProperties"] = False
    return {
        "openapi": "3.1.0",
        "info": {"title": "Riskline", "version": version("riskline")},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(operation: Operation, schemas: _Json) -> _Json:
    def content(schema: _Json) -> _Json:
        return {"content": {"application/json": {"schema": schema}}}

    method, roles = operation.method, dict.fromkeys([*operation.roles, Role.ADMIN])
    return {
        "operationId": operation.name,
        "tags": [method.containing_service.name],
        "description": f"Needs the {' or '.join(roles)} role.",
        "requestBody": {"required": True} | content(_message(method.input_type, schemas)),
        "responses": {
            "200": {"description": "The reply."} | content(_message(method.output_type, schemas)),
            "default": {"description": "A refusal."} | content(_reference("Error")),
        },
    }


def _message(message: Descriptor, schemas: _Json) -> _Json:
    """Adds it to `schemas`, with every type that it uses."""
    if example := TEXT_FORMS.get(message.full_name):
        form = {"format": "date-time"} if message.name == "Timestamp" else {}
        return {"type": "string", "examples": [example]} | form
    if message.name not in schemas:
        schema = schemas[message.name] = {"type": "object"}
        schema["properties"] = {item.json_name: _field(item, schemas) for item in message.fields}
    return _reference(message.name)


def _field(field: FieldDescriptor, schemas: _Json) -> _Json:
    if field.message_type and is_map(field):
        value = field.message_type.fields_by_name["value"]
        return {"type": "object", "additionalProperties": _field(value, schemas)}
    if field.message_type:
        single = _message(field.message_type, schemas)
    elif choices := field.enum_type:
        schemas[choices.name] = {"type": "string", "enum": [item.name for item in choices.values]}
        single = _reference(choices.name)
    else:
        single = _SCALARS[field.type]
    return {"type": "array", "items": single} if field.is_repeated else single


def _reference(name: str) -> _Json:
    return {"$ref": f"#/components/schemas/{name}"}
