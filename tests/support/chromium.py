import shutil

import pytest

# The headless shell is the same engine, and costs half as much as the whole browser.
_PROGRAMS = ("chromium-headless-shell", "chromium", "google-chrome")


def launch(playwright):
    if not (program := next(filter(None, map(shutil.which, _PROGRAMS)), None)):
        pytest.skip("Chromium is not installed (see docs/development.md)")
    flags = ["--no-proxy-server", "--disable-quic", "--disable-gpu"]
    return playwright.chromium.launch(executable_path=program, args=flags)
