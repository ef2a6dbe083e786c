from loadtests.plumbing.postgresql import free_port
from tests.support.server import refusal, riskline


def test_a_note_that_is_not_utf8_is_refused_by_name():
    note = "café".encode("latin-1").decode(errors="surrogateescape")
    result = riskline("review", "comment", "case", note, "--server", f"127.0.0.1:{free_port()}")
    assert "is not UTF-8" in refusal(result)
