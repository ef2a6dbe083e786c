"""Every route of both fronts, found from the descriptors."""

import json

import grpc
import pytest
from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from tests.support.casework import make_keys
from tests.support.json_front import SCORE, post
from tests.support.server import Server

ROLES = ("scorer", "reviewer", "auditor", "admin")
# An admin may call everything. A new RPC fails the test until it is listed here.
ALLOWED = {
    ("scorer",): """Score ScoreStream ScoreGraph RecordTransfers ScoreTransfers WithdrawBlock
        CheckTransaction CheckWithdrawal""",
    ("scorer", "reviewer", "auditor"): """GetDecision ListDecisions GetModel WatchEvents GetAddress
        ListAssets ServerReflectionInfo""",
    ("reviewer", "auditor"): """ReplayDecision ListCases GetCase ExportCase ExportSubject
        GetOverview ListLabels CompareOnLabels GetPolicy GetLists ListEntries""",
    ("reviewer",): """OpenCase ClaimCase RenewLease ReleaseLease CommentOnCase EscalateCase
        ResolveCase ResolveCases ApproveCase ReopenCase UpholdVerdict ImportLabels""",
    ("auditor",): "ListModelVersions ExportModel",
    (): """CalibrateModel MatchThresholds DenyAddress
        RegisterModel ShadowModel PromoteModel RollBackModel ApplyPolicy TestPolicy ImportList
        SetListUrls ChangeList AddAsset ImportPrices""",
}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('keyed')}/riskline.db"
    keys = make_keys(url, **{role: role for role in ROLES})
    with Server(url) as server:
        yield server, keys


def bearer(secret):
    return [("authorization", f"Bearer {secret}")] if secret else []


def served_methods(server, secret):
    stub = reflection_pb2_grpc.ServerReflectionStub(server.channel)
    request = reflection_pb2.ServerReflectionRequest(list_services="")
    [listing] = stub.ServerReflectionInfo(iter([request]), metadata=bearer(secret))
    names = {service.name for service in listing.list_services_response.service}
    services = map(descriptor_pool.Default().FindServiceByName, names - {"grpc.health.v1.Health"})
    return {f"/{s.full_name}/{method.name}": method for s in services for method in s.methods}


def over_grpc(server, path, secret, content=b""):
    """On the wire, every kind of RPC can be called as a stream with one message."""
    replies = server.channel.stream_stream(path)(iter([content]), metadata=bearer(secret))
    try:
        if not dict(replies.initial_metadata() or ()).get("riskline-watching"):
            list(replies)
    except grpc.RpcError as error:
        return error.code().name
    finally:
        replies.cancel()
    return "OK"


def over_json(server, path, secret, content=b"{}"):
    answer = post(server, path, content, bearer(secret))
    return "OK" if answer.status == 200 else answer.json["code"].upper()


def test_every_route_is_refused_without_the_right_role(keyed):
    server, keys = keyed
    allowed = {name: roles for roles, names in ALLOWED.items() for name in names.split()}
    methods = served_methods(server, keys["admin"])
    unary = {path for path, method in methods.items() if not method.server_streaming}
    assert {method.name for method in methods.values()} == set(allowed)
    assert set(json.loads(server.get("/openapi.json")[1])["paths"]) == unary

    for path, method in methods.items():
        for call in (over_grpc, over_json) if path in unary else (over_grpc,):
            for secret in ("", "rl_unknown", keys["admin"][:-1]):
                assert call(server, path, secret) == "UNAUTHENTICATED", (call, path)
            for role in ROLES:
                code = call(server, path, keys[role])
                refused = role not in (*allowed[method.name], "admin")
                assert (code == "PERMISSION_DENIED") == refused, (call, path, role)
                assert code not in ("UNAUTHENTICATED", "INTERNAL", "UNIMPLEMENTED")


@pytest.mark.parametrize("call", [over_grpc, over_json])
def test_a_request_is_not_parsed_until_its_key_and_role_are_known(keyed, call):
    server, keys = keyed
    codes = [call(server, SCORE, key, b"\xff") for key in ("", keys["reviewer"], keys["scorer"])]
    assert codes == ["UNAUTHENTICATED", "PERMISSION_DENIED", "INVALID_ARGUMENT"]


def test_with_a_key_the_service_answers_under_any_name(keyed):
    server, keys = keyed
    headers = [*bearer(keys["scorer"]), ("host", "riskline.example")]
    assert post(server, "/riskline.v1.ModelService/GetModel", headers=headers).status == 200
