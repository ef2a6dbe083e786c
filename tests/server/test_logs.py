import json

import pytest

from riskline.client import InvalidInputError, UnauthenticatedError, Verdict
from tests.support.accounts import NAMES, REVIEW, transaction
from tests.support.casework import make_keys
from tests.support.server import Server


def test_logs_are_json_with_request_ids_and_without_secrets_or_features(postgresql):
    url = postgresql.new_database().replace("riskline@", "riskline:hunter2@")
    [key] = make_keys(url, payments="admin").values()
    with Server(url, "--log-calls") as server:
        client = server.connect(api_key=key)
        [made] = client.score([transaction(REVIEW | {NAMES[0]: 4242.5})], request_id='good\n"one"')
        client.resolve_case(made.case_id, Verdict.VERDICT_LICIT, note="a private note")
        with pytest.raises(InvalidInputError, match=r"4\.242e\+99"):
            client.score([transaction(REVIEW | {NAMES[0]: 4.242e99})], request_id="bad")
        with pytest.raises(UnauthenticatedError):
            server.connect(api_key="rl_mistyped").get_model()
        server.stop()
        log = server.log

    calls = [entry for entry in map(json.loads, log.splitlines()) if entry.get("method") == "Score"]
    assert [(call["request_id"], call["code"], call["caller"]) for call in calls] == [
        ('good\n"one"', "OK", "payments"),
        ("bad", "INVALID_ARGUMENT", "payments"),
    ]
    for private in (key, "rl_mistyped", "hunter2", "4242.5", "4.242e", "private note"):
        assert private not in log + server.banner
