"""Calls by a method's name, whichever service has it."""

from google.protobuf.message_factory import GetMessageClass

from riskline.v1 import ledger_pb2, policy_pb2, review_pb2, scoring_pb2

_METHODS = {
    method.name: method
    for module in (ledger_pb2, policy_pb2, review_pb2, scoring_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


def empty_request(name):
    return GetMessageClass(_METHODS[name].input_type)()


def reply_to(server, name, request):
    method = _METHODS[name]
    path = f"/{method.containing_service.full_name}/{name}"
    reply = server.channel.unary_unary(path)(request.SerializeToString())
    return GetMessageClass(method.output_type).FromString(reply)


def send(server, name, fields, request_id):
    """Returns the request and its reply."""
    request = type(empty_request(name))(**fields)
    if hasattr(request, "request_id"):
        request.request_id = request_id
    return request, reply_to(server, name, request)
