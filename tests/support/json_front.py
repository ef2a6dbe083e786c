"""Calls over HTTP: raw, or as a channel that the Python client can use in place of gRPC's."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple
from unittest import mock

import grpc
from google.protobuf import descriptor_pool, json_format, message_factory

from tests.support.server import PATIENCE

SCORE = "/riskline.v1.ScoringService/Score"
GET_MODEL = "/riskline.v1.ModelService/GetModel"


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    content: bytes

    @property
    def json(self):
        return json.loads(self.content)


def connection_to(server, tls=None):
    address = server.http.partition("://")[2]
    if tls:
        return http.client.HTTPSConnection(address, timeout=PATIENCE, context=tls)
    return http.client.HTTPConnection(address, timeout=PATIENCE)


def post(server, path, body=b"{}", headers=(), *, method="POST", tls=None):
    body = json.dumps(body) if isinstance(body, dict) else body
    with closing(connection_to(server, tls)) as connection:
        connection.request(
            method, path, body, {"content-type": "application/json", **dict(headers)}
        )
        reply = connection.getresponse()
        return Answer(reply.status, reply.headers, reply.read())


def json_client(server, **options):
    with mock.patch("grpc.insecure_channel", return_value=JsonChannel(server)):
        return server.connect(**options)


class JsonChannel:
    """It converts with protobuf's own JSON code. Streams still go by gRPC."""

    def __init__(self, server):
        self._server, self._threads = server, ThreadPoolExecutor(20)
        self.unary_stream = server.channel.unary_stream
        self.stream_stream = server.channel.stream_stream

    def unary_unary(self, path, **_):
        method = descriptor_pool.Default().FindMethodByName(path[1:].replace("/", "."))

        def call(request, timeout=None, metadata=()):
            answer = post(self._server, path, json_format.MessageToDict(request), metadata)
            if answer.status != 200:
                raise _RefusedError(answer.json)
            reply = message_factory.GetMessageClass(method.output_type)()
            return json_format.Parse(answer.content, reply)

        call.future = lambda request: self._threads.submit(call, request)
        return call

    def close(self):
        self._threads.shutdown()


class _RefusedError(grpc.RpcError):
    def code(self):
        return grpc.StatusCode[self.args[0]["code"].upper()]

    def details(self):
        return self.args[0]["message"]
