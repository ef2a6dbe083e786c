import json
import shutil
from pathlib import Path

import pytest

from riskline.bundle import folder, shipped
from riskline.domain.errors import InvalidInputError
from tests.support import accounts
from tests.support.server import refusal, riskline

FILES = sorted(accounts.BUNDLE.files)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(shipped.BUNDLE, tmp_path / "bundle")


def edit_manifest(bundle, change):
    document = json.loads((bundle / "manifest.json").read_text())
    change(document)
    (bundle / "manifest.json").write_text(json.dumps(document))


def test_a_saved_bundle_loads_with_the_same_version_and_bytes(tmp_path):
    folder.save(accounts.BUNDLE, tmp_path / "new" / "bundle")
    assert folder.load(tmp_path / "new" / "bundle") == accounts.BUNDLE


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-20])
    with pytest.raises(InvalidInputError, match=f"damaged.*{name}"):
        folder.load(copy)


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_named(copy, name):
    (copy / name).unlink()
    with pytest.raises(InvalidInputError, match=name):
        folder.load(copy)


def test_an_edited_threshold_is_damage(copy):
    edit_manifest(copy, lambda document: document["thresholds"].update(flag_probability=0.99))
    with pytest.raises(InvalidInputError, match="does not match its version hash"):
        folder.load(copy)


def test_a_newer_format_asks_for_an_upgrade_in_one_line(copy):
    edit_manifest(copy, lambda document: document.update(format_version=99))
    message = refusal(riskline("score", shipped.EXAMPLE, "--model", copy))
    assert "format 99 is newer" in message


def test_saving_never_overwrites_other_files(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(InvalidInputError, match="something other than a bundle"):
        folder.save(accounts.BUNDLE, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_bundle_of_format_1_opens_with_the_usual_shortest_history():
    released = Path(__file__).parents[1] / "released/0001/table"
    assert json.loads((released / "manifest.json").read_text())["format_version"] == 1
    assert folder.load(released).manifest.shortest_history == 6
