import base64
import json
import threading

import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from typer.testing import CliRunner

from riskline.cli import webhooks as commands
from riskline.client import ConflictError, NotFoundError, Verdict
from riskline.webhooks import endpoints
from tests.support.accounts import CLEAR, FLAG, REVIEW, transaction
from tests.support.casework import kind
from tests.support.receiver import Receiver
from tests.support.server import PATIENCE, Server, eventually

OLD, NEW, OTHER, THIRD = (f"whsec_{base64.b64encode(bytes([n]) * 32).decode()}" for n in range(4))
SECRETS = {
    endpoints.SECRET_VARIABLE: f"{OLD} {NEW}",
    "RISKLINE_WEBHOOK_SECRET_REDIRECTS": OTHER,
    "RISKLINE_WEBHOOK_SECRET_HANGS": THIRD,
}


def serve(database, *options):
    return Server(database, *(f"--webhook={option}" for option in options), env=SECRETS)


def command(database, *arguments):
    arguments = [*arguments, "--database", database]
    return CliRunner().invoke(commands.app, arguments, catch_exceptions=False).stdout


def flag(server, count):
    return [made.id for made in server.client.score([transaction(FLAG) for _ in range(count)])]


def decision_ids(posts):
    return [json.loads(post.body)["data"]["decisionId"] for post in posts]


@pytest.fixture(scope="module")
def hooked(tmp_path_factory):
    """A server with a healthy endpoint, beside one that never answers and one that redirects."""
    url, done = f"sqlite:///{tmp_path_factory.mktemp('hooked')}/riskline.db", threading.Event()
    with Receiver().listen() as healthy, Receiver().listen() as ill:
        ill.status_for = lambda post: 307 if post.path != "/hangs" else done.wait(PATIENCE) and 500
        options = f"hangs={ill.url}/hangs", f"redirects={ill.url}/hook?token=hunter2%2F"
        with serve(url, *options, healthy.url) as server:
            yield server, healthy, ill
        done.set()


def test_flags_cases_and_outcomes_arrive_signed_and_without_notes(hooked):
    server, healthy, _ = hooked
    healthy.posts.clear()
    client = server.connect(reviewer="an-analyst")
    _, flagged, held = client.score(map(transaction, (CLEAR, FLAG, REVIEW)))
    for verdict in (Verdict.VERDICT_ILLICIT, Verdict.VERDICT_INCONCLUSIVE):
        client.resolve_case(client.get_case(held.case_id).case, verdict, note="a private note")
        client.reopen_case(held.case_id, note="a private note")
    client.resolve_case(client.claim_case(held.case_id), Verdict.VERDICT_LICIT)
    eventually(lambda: len(healthy.posts) == 7)

    messages = [Webhook(NEW).verify(post.body, post.headers) for post in healthy.posts]
    assert [(message["type"], message["data"].get("outcome")) for message in messages] == [
        ("decision.flagged", None),
        ("case.opened", None),
        *[("case.resolved", "hold"), ("case.reopened", None)] * 2,
        ("case.resolved", "release"),
    ]
    assert messages[0]["data"]["decisionId"] == flagged.id
    assert messages[-1]["data"] == {
        "model": "ethereum",
        "transactionId": held.transaction_id,
        "decisionId": held.id,
        "caseId": held.case_id,
        "verdict": "VERDICT_LICIT",
        "outcome": "release",
    }
    assert not any(b"private" in post.body or b"analyst" in post.body for post in healthy.posts)

    first = healthy.posts[0]
    assert kind(next(client.watch_events(first.headers["webhook-id"]))) == "CASE_OPENED"
    assert Webhook(OLD).verify(first.body, first.headers) == messages[0]
    for secret, body in [(OTHER, first.body), (NEW, first.body + b" ")]:
        with pytest.raises(WebhookVerificationError):
            Webhook(secret).verify(body, first.headers)


def test_a_redirect_is_a_failure_that_shows_everywhere_without_its_url(hooked):
    server, healthy, ill = hooked
    [made] = flag(server, 1)
    failing = "redirects"
    eventually(lambda: made in decision_ids(healthy.posts))
    eventually(lambda: server.metric("riskline_webhook_backlog_age_seconds", endpoint=failing))

    assert server.metric("riskline_webhook_backlog_events", endpoint=failing) >= 1
    assert server.metric("riskline_webhook_attempts_total", endpoint=failing, result="failed")
    assert {post.path for post in ill.posts} == {"/hangs", "/hook?token=hunter2%2F"}
    listing = command(server.database, "list")
    assert "status 307" in next(line for line in listing.splitlines() if failing in line)
    assert all(failing in text for text in (server.log, server.banner))
    assert "hunter2" not in server.log + server.banner + server.get("/metrics")[1] + listing


def test_no_receiver_can_sign_for_another(hooked):
    server, _, ill = hooked
    flag(server, 1)
    post = eventually(lambda: next((p for p in ill.posts if p.path != "/hangs"), None))
    assert Webhook(OTHER).verify(post.body, post.headers)
    for secret in (OLD, NEW, THIRD):
        with pytest.raises(WebhookVerificationError):
            Webhook(secret).verify(post.body, post.headers)


def test_events_are_sent_again_from_a_cursor(hooked):
    server, healthy, _ = hooked
    made = flag(server, 3)
    eventually(lambda: decision_ids(healthy.posts[-3:]) == made)
    first, *rest = healthy.posts[-3:]
    healthy.posts.clear()

    cursor = first.headers["webhook-id"]
    assert command(server.database, "resend", healthy.url, "--after", cursor).endswith(": 2\n")
    eventually(lambda: len(healthy.posts) == 2)
    assert [(post.headers["webhook-id"], post.body) for post in healthy.posts] == [
        (post.headers["webhook-id"], post.body) for post in rest
    ]
    with pytest.raises(ConflictError, match="no event with that cursor"):
        command(server.database, "resend", healthy.url, "--after", "1-1")
    with pytest.raises(NotFoundError, match="no service has had that endpoint"):
        command(server.database, "resend", "absent", "--after", "start")


def test_every_event_arrives_in_order_through_an_outage_errors_and_a_kill(database_url):
    accepted, statuses = [], [500, 429]
    interrupted, killed = threading.Event(), threading.Event()

    def status_for(post):
        if statuses:
            return statuses.pop()
        if len(accepted) == 10 and not interrupted.is_set():
            interrupted.set()
            killed.wait(PATIENCE)
            return 500
        accepted.append(post)
        return 204

    with Receiver() as receiver:
        receiver.status_for = status_for
        with serve(database_url, receiver.url) as doomed:
            made = flag(doomed, 30)
            eventually(lambda: "connection refused" in doomed.log)
            receiver.listen()
            assert interrupted.wait(PATIENCE)
            doomed.kill()
            killed.set()
        assert decision_ids(receiver.posts) == [made[0], made[0], *made[:11]]

        # Two replicas race for every turn from here on.
        with serve(database_url, receiver.url) as one, serve(database_url, receiver.url) as two:
            for _ in range(5):
                made.extend(flag(one, 10) + flag(two, 10))
                eventually(lambda: made[-1] in decision_ids(accepted))

    after_kill = decision_ids(accepted[10:])
    assert made.index(after_kill[0]) <= 10
    assert after_kill == made[made.index(after_kill[0]) :]
