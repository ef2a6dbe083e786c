import json
import struct

import grpc
import pytest

from riskline.bundle import folder, shipped
from riskline.client import ConflictError, InvalidInputError, NotFoundError, Route
from riskline.v1.models_pb2 import RegisterModelRequest, RollBackModelRequest
from riskline.v1.models_pb2_grpc import ModelServiceStub
from tests.support.accounts import BUNDLE, CLEAR, REVIEW, transaction
from tests.support.load import Load
from tests.support.server import Server, eventually, refusal, riskline
from tests.support.stored import drop_guards
from tests.support.variants import reviews_everything, variant


def test_promotion_fails_no_call_reaches_every_replica_and_survives_a_restart(
    database_url, tmp_path
):
    version = reviews_everything(tmp_path / "next")
    with Server(database_url) as one, Server(database_url) as other:
        with Load(one.address, other.address) as load:
            load.wait_for_decisions(200)
            assert one.client.register_model(tmp_path / "next") == version
            assert one.client.promote_model(version).version == version
            eventually(lambda: other.client.get_model().version == version)
            load.wait_for_decisions(200)
        assert not load.failures
        load.assert_all_stored(other.client)
        new = [decision for decision in load.acknowledged if decision.model_version == version]
        assert 0 < len(new) < len(load.acknowledged)
        assert {decision.route for decision in new} == {Route.ROUTE_REVIEW}
        assert other.metric("riskline_model_info", model="ethereum") == 1
        assert other.metric("riskline_model_info", version=version) == 1

    with Server(database_url, "--model", shipped.BUNDLE) as restarted:
        client = restarted.client
        assert client.get_model().version == version
        assert "takes precedence over --model" in restarted.log
        assert client.replay_decision(load.acknowledged[0].id).matches

        stub, request = ModelServiceStub(restarted.channel), RollBackModelRequest(request_id="once")
        assert [stub.RollBackModel(request).model.version for _ in "12"] == [BUNDLE.version] * 2
        with pytest.raises(ConflictError, match="no promotion to roll back"):
            client.roll_back_model()
        assert client.replay_decision(new[0].id).replayed.route == Route.ROUTE_REVIEW


def test_a_bad_bundle_leaves_the_live_one_serving(database_url, tmp_path):
    inputs = BUNDLE.manifest.inputs.model_dump()
    reordered = type(BUNDLE.manifest.inputs)(**inputs | {"features": inputs["features"][::-1]})
    variant(tmp_path / "reordered", inputs=reordered)
    variant(tmp_path / "unrunnable", files={folder.SWEEP: b"not a graph"})
    variant(tmp_path / "unserved", name="another-chain")
    with Server(database_url) as server:
        client = server.client
        with pytest.raises(InvalidInputError, match="does not run"):
            client.register_model(tmp_path / "unrunnable")
        with pytest.raises(grpc.RpcError, match="does not match its hash"):
            ModelServiceStub(server.channel).RegisterModel(
                RegisterModelRequest(files={**BUNDLE.files, folder.WEIGHTS: b""})
            )
        for change in (client.promote_model, client.shadow_model):
            with pytest.raises(ConflictError, match="takes other inputs"):
                change(client.register_model(tmp_path / "reordered"))
            with pytest.raises(NotFoundError, match="not served here"):
                change(client.register_model(tmp_path / "unserved"))
            with pytest.raises(NotFoundError, match="register it first"):
                change("absent")
        assert client.score([transaction()])[0].model_version == BUNDLE.version


def test_a_shadow_reports_disagreement_and_changes_no_decision(database_url, tmp_path):
    version = reviews_everything(tmp_path / "next")
    with Server(database_url) as server:
        client = server.client
        client.shadow_model(client.register_model(tmp_path / "next"))
        sent = 0

        def report():
            [shadow] = [found for found in client.list_model_versions() if found.shadow]
            assert shadow.version == version
            return shadow.shadow_report

        while report().compared_rows < 20:
            made = client.score([transaction(row) for row in (CLEAR, CLEAR, CLEAR, REVIEW)])
            assert [d.route for d in made] == [Route.ROUTE_CLEAR] * 3 + [Route.ROUTE_REVIEW]
            sent += 4
        # More than a shadow takes at once, so some of it must be shed.
        sent += len(client.score([transaction() for _ in range(2000)]))
        eventually(lambda: (now := report()).compared_rows + now.shed_rows == sent)

        final = report()
        assert final.shed_rows > 0
        assert final.shadow_review_rows == final.compared_rows
        assert final.disagreed_rows == final.compared_rows - final.live_review_rows > 0
        assert server.metric("riskline_shadow_rows_total", outcome="shed") == final.shed_rows
        assert len(list(client.list_decisions())) == sent
        client.shadow_model()
        assert not any(found.shadow for found in client.list_model_versions())


def test_models_can_be_rolled_out_from_the_command_line(sqlite_url, tmp_path):
    version = reviews_everything(tmp_path / "next")
    with Server(sqlite_url) as server:

        def models(*arguments):
            return riskline("models", *arguments, "--server", server.address).stdout

        assert version in models("register", tmp_path / "next")
        assert "is the shadow" in models("shadow", version)
        assert models("promote", version) == f"ethereum now serves {version}.\n"
        assert version in models("list")
        models("export", version, "--out", tmp_path / "copy")
        assert folder.load(tmp_path / "copy").version == version
        assert models("rollback") == f"ethereum now serves {BUNDLE.version}.\n"


def test_replay_uses_the_thresholds_of_the_time_and_notices_tampering(sqlite_url, sqlite_store):
    override = f"{BUNDLE.version}:review_mutual_information=0"
    with Server(sqlite_url, "--thresholds", override) as server:
        [decision] = server.client.score([transaction(CLEAR)])
    assert decision.route == Route.ROUTE_REVIEW
    with Server(sqlite_url) as server:

        def replay(*arguments):
            return riskline("replay", *arguments, "--server", server.address)

        assert json.loads(replay(decision.id, "--json").stdout)["matches"]
        drop_guards(sqlite_url)
        [(body,)] = sqlite_store.execute("SELECT body FROM calls")
        forged = body.replace(
            struct.pack("<d", decision.illicit_probability), struct.pack("<d", 0.3)
        )
        sqlite_store.execute("UPDATE calls SET body = ?", (forged,))
        tampered = replay(decision.id)
        assert (tampered.returncode, "does NOT match" in tampered.stdout) == (1, True)
        assert "no decision has the id" in refusal(replay("absent"))
