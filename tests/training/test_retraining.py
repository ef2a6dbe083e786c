import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from riskline.bundle import folder
from riskline.bundle.manifest import Calibration
from riskline.client import Transaction, Verdict
from riskline.domain.errors import InvalidInputError
from riskline.models.model import Rows
from riskline.models.table_model import TableModel
from riskline.networks.weights import read_weights
from riskline.training import fine_tuning, pipeline, retraining
from riskline.training.card import card_text
from riskline.training.dataset import read_dataset
from riskline.training.progress import silent
from riskline.training.recipe import load_recipe
from riskline.training.sources import Sources, held_out_rows, train_from_files
from riskline.training.splits import split_rows
from tests.support.server import Server
from tests.training.support import TINY, columns, generated, riskline, tiny_recipe, write_csv

ILLICIT, LICIT = Verdict.VERDICT_ILLICIT, Verdict.VERDICT_LICIT
NAMES = ("amount", "age", "noise")
# Every decision opens a case, so that any row can be given a verdict.
AUDIT_ALL = ("--audit-share", 1)


def new_fraud(count, seed):
    """Licit-looking rows, but for a third feature that the base data never has."""
    return np.random.default_rng(seed).normal([0, 0, 8], 0.5, (count, 3))


def score(client, prefix, rows):
    features = [dict(zip(NAMES, map(float, row), strict=True)) for row in rows]
    return client.score(Transaction(id=f"{prefix}{n}", features=f) for n, f in enumerate(features))


def judge(client, prefix, rows, verdict):
    cases = [decision.case_id for decision in score(client, prefix, rows)]
    for case in cases:
        client.resolve_case(case, verdict)
    return cases


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    """A served model, verdicts of every kind, and the candidate that they make."""
    home = tmp_path_factory.mktemp("loop")
    (home / "recipe.toml").write_text(TINY + '[card]\npurpose = "Finds generated fraud."')
    data = write_csv(home / "data.csv", columns(1000))
    options = ["--data", data, "--out", home / "live", "--name", "payments", "--seed", 3]
    riskline("train", home / "recipe.toml", *options)
    rows = read_dataset(data, tiny_recipe().data, [])
    split = split_rows(rows, None, 3, [], drop_repeats=False)
    with Server(f"sqlite:///{home}/riskline.db", "--model", home / "live", *AUDIT_ALL) as server:
        client = server.client

        def retrain(*more, out="candidate"):
            return riskline(
                "retrain", "--server", server.address, "--data", data, "--out", home / out, *more
            )

        judge(client, "unsure", new_fraud(5, 1), Verdict.VERDICT_INCONCLUSIVE)
        with pytest.raises(InvalidInputError) as too_early:
            retrain()
        judge(client, "new", new_fraud(10, 0), LICIT)
        judge(client, "new", new_fraud(40, 0), ILLICIT)
        client.reopen_case(judge(client, "reopened", new_fraud(1, 2), LICIT)[0])
        judge(client, "copy-of-test", split.test.features[:2], LICIT)
        same_id = Transaction(id=split.test.ids[5], features=dict.fromkeys(NAMES, -1.0))
        client.resolve_case(client.score([same_id])[0].case_id, LICIT)
        found = json.loads(retrain("--json").stdout)
        live, candidate = folder.load(home / "live"), folder.load(home / "candidate")
        yield SimpleNamespace(**locals())


def test_only_final_licit_and_illicit_verdicts_count_and_the_last_one_stands(loop):
    assert "no licit or illicit verdict" in str(loop.too_early.value)
    assert (loop.found["verdicts"]["used"], loop.found["verdicts"]["illicit"]) == (43, 40)
    assert loop.candidate.manifest.training["rows"]["train"] == len(loop.split.train) + 43


def test_the_candidate_inherits_the_name_the_inputs_and_the_cards_words(loop):
    assert loop.candidate.manifest.name == "payments"
    assert loop.candidate.manifest.inputs == loop.live.manifest.inputs
    card = loop.candidate.files[folder.CARD].decode()
    assert "Finds generated fraud." in card
    assert f"Retrained from {loop.live.version} with 43 verdicts" in card


def test_touched_test_rows_are_out_of_the_comparison_and_of_later_evaluations(loop):
    assert (loop.found["data"]["rows"], loop.found["warnings"]) == (len(loop.split.test) - 3, [])
    result = riskline("evaluate", loop.home / "candidate", "--data", loop.data, "--json")
    evaluated = json.loads(result.stdout)
    assert evaluated["data"]["rows"] == loop.found["data"]["rows"]
    assert not [warning for warning in evaluated["warnings"] if "too good" in warning]
    assert evaluated["methods"]["served"]["figures"] == loop.found["candidate"]["figures"]
    before, after = (loop.found[key]["figures"]["pr_auc"]["value"] for key in ("live", "candidate"))
    assert loop.found["candidate_minus_live"]["pr_auc"]["value"] == after - before != 0


def test_a_promoted_candidate_knows_the_new_fraud_and_can_be_retrained_in_turn(loop):
    def probabilities():
        return np.array([d.illicit_probability for d in score(loop.client, "x", new_fraud(20, 9))])

    before = probabilities()
    loop.client.promote_model(loop.client.register_model(loop.home / "candidate"))
    assert before.mean() < 0.2 < 0.7 < probabilities().mean()

    # The live model has learned from this verdict, so its row stays out once it is withdrawn.
    for label in loop.client.list_labels("payments"):
        if label.transaction.id == "copy-of-test0":
            loop.client.reopen_case(label.case.id)
    result = loop.retrain(out="second")
    assert f"Retrained from {loop.candidate.version} with 42 verdicts" in result.stderr
    assert "too good" not in result.stderr
    assert f"has not learnt from: {len(loop.split.test) - 3} rows" in result.stdout
    assert "Candidate minus live" in result.stdout


def test_a_folder_of_other_files_is_not_overwritten(loop):
    with pytest.raises(InvalidInputError, match="something other than a bundle"):
        loop.retrain(out=".")


def test_verdicts_alone_teach_the_live_weights_and_the_share_held_stays(loop):
    client, traffic = loop.client, loop.split.validation.features
    scoped = loop.live.manifest.model_copy(
        update={
            "chains": ("ethereum",),
            "hold_share": 0.03,
            "calibrations": {
                "tron": Calibration(thresholds=loop.live.manifest.thresholds, hold_share=0.01)
            },
        }
    )
    parts = {name: part for name, part in loop.live.files.items() if name != folder.MANIFEST}
    folder.save(live := folder.seal(scoped, parts), loop.home / "scoped")
    client.promote_model(client.register_model(loop.home / "scoped"))
    score(client, "traffic", traffic)
    judge(client, "ordinary", traffic[~loop.split.validation.labels][:20], LICIT)
    versions = len(list(client.list_model_versions()))
    result = riskline("retrain", "--server", loop.server.address, "--out", loop.home / "tuned")
    client.roll_back_model()

    assert "no fair sample" in result.stderr
    assert "On verdicts set aside" in result.stdout
    assert len(list(client.list_model_versions())) == versions
    after, before = re.search(r"hold (\d+) of .* live model holds (\d+)", result.stderr).groups()
    assert 0 <= int(before) - int(after) <= 1
    assert "The thresholds on tron are the live model's" in result.stderr

    tuned = folder.load(loop.home / "tuned")
    changing = {"thresholds", "training"}
    assert tuned.manifest.model_dump(exclude=changing) == scoped.model_dump(exclude=changing)
    old, new = (read_weights(bundle.files[folder.WEIGHTS]) for bundle in (live, tuned))
    scaler = [name for name in old if name.startswith("scaler.")]
    assert [np.array_equal(old[name], new[name]) for name in scaler] == [True] * 4

    def probability(bundle, rows):
        return TableModel(bundle).sweep(Rows(rows.astype(np.float32))).estimate.probability

    fraud, usual = new_fraud(20, 9), loop.split.test.features
    assert probability(tuned, fraud).mean() > probability(live, fraud).mean() + 0.2
    assert np.abs(probability(tuned, usual) - probability(live, usual)).mean() < 0.05


def test_verdicts_of_one_kind_are_not_enough_by_themselves(loop):
    rows = [(f"v{n}", "", [n, 0, 0]) for n in range(50)]
    with pytest.raises(InvalidInputError, match="with both kinds"):
        fine_tuning.fine_tune(loop.live, verdicts_on(loop.live.manifest.inputs, *rows), [], silent)


def test_a_filtered_and_bounded_model_keeps_its_features_and_its_bound(tmp_path):
    table = columns(2000)
    data = write_csv(tmp_path / "data.csv", table | {"twin": [2 * x for x in table["amount"]]})
    rule = {"max_correlation": 0.9, "min_distinct": 10}
    settings = tiny_recipe(filter=rule, routing={"max_error_rate": 0.05})
    live = train_from_files(settings, Sources(data), 0, print, silent).bundle
    # These rows tie two features together, so filtering again would drop one.
    rows = [(f"v{n}", "", [50 + n, -50 - n, 0]) for n in range(50)]
    verdicts = verdicts_on(live.manifest.inputs, *rows)
    base = held_out_rows(live, Sources(data), {}, always_split=True)
    recipe = retraining.inherited_recipe(live, {})
    manifest = retraining.retrain(live, recipe, base, verdicts, [], silent).bundle.manifest
    assert (manifest.inputs, manifest.inputs.names) == (live.manifest.inputs, NAMES)
    before, after = (item.training["error_bound"] for item in (live.manifest, manifest))
    assert after["calibration_rows"] == before["calibration_rows"]
    assert after["error_rate_bound"] <= 0.05


def base_split(grouped=False):
    data = generated(2000)
    ids = np.array([f"t{row}" for row in range(2000)], object)
    groups = np.array([f"g{row // 4}" for row in range(2000)], object) if grouped else None
    return split_rows(replace(data, ids=ids, groups=groups), None, 0, [], drop_repeats=False)


def verdicts_on(schema, *rows):
    found = [
        retraining.Resolved(name, subject, dict(zip(NAMES, features, strict=True)), True)
        for name, subject, features in rows
    ]
    return retraining.verdict_rows(found, schema, [])


def test_a_verdict_replaces_the_training_row_with_its_id_or_features():
    base = base_split()
    first, second = np.flatnonzero(~base.train.labels)[:2]
    rows = (base.train.ids[first], "", [9, 9, 9]), ("other", "", base.train.features[second])
    merged = retraining.merge(tiny_recipe(), base, verdicts_on(base.train.schema, *rows), 0)
    assert len(merged.fitted) == len(base.train)
    assert merged.fitted.labels.sum() == base.train.labels.sum() + 2
    assert base.train.row_digests()[first] not in merged.fitted.row_digests()


def test_rows_that_thresholds_are_fitted_on_stay_whole_and_unseen():
    base, recipe = base_split(), tiny_recipe(routing={"max_error_rate": 0.05})
    fitted, calibration = pipeline.set_aside_calibration(base, recipe.routing, 0)
    rows = [("a", "", base.validation.features[0]), (calibration.ids[0], "", [7, 7, 7])]
    with pytest.raises(InvalidInputError, match="all 2 verdicts are on rows that the thresholds"):
        retraining.merge(recipe, base, verdicts_on(fitted.schema, *rows), 0)
    verdicts = verdicts_on(fitted.schema, *rows, ("b", "", [9, 9, 9]))
    merged = retraining.merge(recipe, base, verdicts, 0)
    assert (merged.counts["withheld"], len(merged.fitted)) == (2, len(fitted) + 1)
    assert merged.calibration.digest() == calibration.digest()
    assert merged.split.validation.digest() == base.validation.digest()


def test_a_verdict_on_a_subject_touches_that_whole_group_of_test_rows():
    base = base_split(grouped=True)
    verdicts = verdicts_on(base.train.schema, ("a", base.test.groups[0], [9, 9, 9]))
    test = retraining.merge(tiny_recipe(), base, verdicts, 0).split.test
    assert len(test) == len(base.test) - 4
    assert base.test.groups[0] not in test.groups


def test_verdicts_on_every_test_row_leave_nothing_to_compare_on():
    base = base_split()
    with pytest.raises(InvalidInputError, match="verdicts touch all 400 test rows"):
        retraining.merge(tiny_recipe(), base, base.test, 0)


def test_verdicts_on_other_features_are_left_out_with_a_note():
    inputs = dict.fromkeys(NAMES, 1.0), {"amount": 1.0}
    found = [retraining.Resolved(str(n), "", features, True) for n, features in enumerate(inputs)]
    assert len(retraining.verdict_rows(found, generated(1).schema, notes := [])) == 1
    assert notes == ["Left out 1 verdicts on other features."]


def test_a_cards_own_words_are_read_back(shipped_bundle):
    assert card_text(shipped_bundle.files[folder.CARD].decode()) == load_recipe("ethereum").card


def test_a_graph_model_is_refused_with_the_way_out(shipped_bundle):
    training = {"recipe": load_recipe("graph").model_dump(mode="json")}
    manifest = shipped_bundle.manifest.model_copy(update={"training": training})
    with pytest.raises(InvalidInputError, match="tables only; add the verdicts"):
        retraining.inherited_recipe(replace(shipped_bundle, manifest=manifest), {})
