import base64
import time
from email.utils import formatdate

import pytest

from riskline.domain.errors import InvalidInputError
from riskline.webhooks import endpoints, pauses

ONE, TWO = (f"whsec_{base64.b64encode(bytes([n]) * 32).decode()}" for n in range(2))
URL, OTHER_URL = "https://example.test/?token=hunter2", "https://example.test/hunter2"


def environment(default="", gate=""):
    return {"RISKLINE_WEBHOOK_SECRET": default, "RISKLINE_WEBHOOK_SECRET_GATE": gate}


def test_a_bare_url_is_the_default_endpoint_and_a_name_picks_its_own_secret():
    found = endpoints.from_settings([URL, URL, f"gate={OTHER_URL}"], environment(ONE, TWO))
    assert [(own.name, own.url, own.keys) for own in found] == [
        ("default", URL, (bytes(32),)),
        ("gate", OTHER_URL, (b"\1" * 32,)),
    ]


@pytest.mark.parametrize(
    ("options", "secrets", "cause"),
    [
        (["hunter2.example/hook"], [ONE], "number 1 must be a URL"),
        (["ftp://hunter2.example"], [ONE], "number 1 must be a URL"),
        (["https://example.test:hunter2"], [ONE], "number 1 must be a URL"),
        ([f"Hunter2-hunter2={URL}"], [ONE], "name of --webhook number 1"),
        ([URL], [], "needs RISKLINE_WEBHOOK_SECRET to"),
        ([URL], ["whsec_hunter2="], "24 or more bytes in base64"),
        ([f"gate={URL}"], [ONE], "needs RISKLINE_WEBHOOK_SECRET_GATE"),
        ([URL, OTHER_URL], [ONE], "both named default"),
        ([URL, f"gate={URL}"], [ONE, TWO], "the same URL"),
        ([URL, f"gate={OTHER_URL}"], [f"{ONE} {TWO}", TWO.removeprefix("whsec_")], "could forge"),
    ],
)
def test_a_bad_setting_is_named_but_not_quoted(options, secrets, cause):
    with pytest.raises(InvalidInputError, match=cause) as refused:
        endpoints.from_settings(options, environment(*secrets))
    assert "hunter2" not in str(refused.value)


def test_pauses_double_up_to_five_minutes():
    for failures, longest in [(1, 0.5), (2, 1), (6, 16), (11, 300), (10**6, 300)]:
        assert 0.8 * longest <= pauses.seconds(failures) <= longest


def test_retry_after_lengthens_a_pause_up_to_an_hour():
    assert pauses.seconds(1, " 120 ") == 120
    assert 500 < pauses.seconds(1, formatdate(time.time() + 600, usegmt=True)) <= 600
    for distant in ("86400", "9" * 5000, "Fri, 31 Dec 9999 23:59:59 GMT"):
        assert pauses.seconds(1, distant) == 3600
    for useless in ("0", "-5", "nan", "soon", "²", "Sun Nov  6 08:49:37 1994"):
        assert 0.4 <= pauses.seconds(1, useless) <= 0.5
