from dataclasses import replace

import numpy as np
import pytest

from riskline.domain.errors import InvalidInputError
from riskline.training.splits import SplitChoice, imbalance_warnings, split_choice, split_rows
from tests.training.support import generated, write_csv

DATA = replace(generated(1000), ids=np.array([f"t{row}" for row in range(1000)], object))
TIMES = np.random.default_rng(0).integers(50, size=1000).astype(float)
GROUPS = np.random.default_rng(1).integers(400, size=1000).astype(str).astype(object)


def parts(data, choice=None, seed=0, notes=None, drop_repeats=False):
    notes = [] if notes is None else notes
    return split_rows(data, choice, seed, notes, drop_repeats=drop_repeats)[:3]


def assert_apart(columns):
    distinct = list(map(set, columns))
    assert len(set.union(*distinct)) == sum(map(len, distinct))


def test_a_random_split_is_stratified_and_follows_its_seed():
    found = parts(DATA)
    assert sorted(np.concatenate([part.ids for part in found])) == sorted(DATA.ids)
    for part, share in zip(found, (0.7, 0.1, 0.2), strict=True):
        assert len(part) == pytest.approx(1000 * share, abs=1)
        assert part.labels.sum() == pytest.approx(DATA.labels.sum() * share, abs=1)
    assert parts(DATA)[2].digest() == found[2].digest() != parts(DATA, seed=1)[2].digest()


def test_a_time_split_trains_on_the_past_and_keeps_a_step_whole():
    train, validation, test = parts(replace(DATA, times=TIMES))
    assert train.times.max() < validation.times.min() <= validation.times.max() < test.times.min()
    assert len(train) == pytest.approx(700, abs=30)


def test_a_group_stays_within_one_part():
    found = parts(replace(DATA, groups=GROUPS))
    assert_apart(part.groups for part in found)
    assert [len(part) for part in found] == pytest.approx([700, 100, 200], abs=10)


def test_time_and_group_together_leave_out_later_rows_and_say_so():
    notes = []
    found = parts(replace(DATA, times=TIMES, groups=GROUPS), notes=notes)
    assert_apart(part.groups for part in found)
    assert (
        found[0].times.max() < found[1].times.min() <= found[1].times.max() < found[2].times.min()
    )
    assert notes[0].startswith(f"Left out {1000 - sum(map(len, found))} later rows")


def test_repeated_rows_and_ids_keep_their_first():
    data = DATA.take(np.arange(1000))
    data.features[5], data.ids[9] = data.features[2], "t3"
    kept = np.concatenate([part.ids for part in parts(data, drop_repeats=True)])
    assert sorted(kept) == sorted(set(DATA.ids) - {"t5", "t9"})


def test_a_splits_file_is_matched_by_id(tmp_path):
    table = {"id": ["t9", "t1", "t4", "t2"], "mine": ["Train", "test", "validation", "train"]}
    found = parts(DATA, SplitChoice(write_csv(tmp_path / "splits.csv", table), "mine"))
    assert [part.ids.tolist() for part in found] == [["t2", "t9"], ["t4"], ["t1"]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"id": ["t1"], "mine": ["dev"]}, '"dev" is not train, validation or test'),
        ({"id": ["t1", "t1"], "mine": ["train", "test"]}, "line 3.*listed twice"),
        ({"id": ["x"], "mine": ["train"]}, "not in the data"),
        ({"id": ["t1"], "other": ["train"]}, 'missing column "mine"'),
    ],
)
def test_a_bad_splits_file_is_refused(tmp_path, table, message):
    with pytest.raises(InvalidInputError, match=message):
        parts(DATA, SplitChoice(write_csv(tmp_path / "splits.csv", table), "mine"))


def test_a_splits_file_needs_a_column_name(tmp_path):
    with pytest.raises(InvalidInputError, match="go together"):
        split_choice(tmp_path, None)


def test_dropping_repeats_leaves_the_rows_of_the_leak_free_protocol(accounts, split0):
    ours = np.concatenate([part.ids for part in parts(accounts, drop_repeats=True)])
    assert set(ours) <= set(np.concatenate([part.ids for part in split0[:3]]))
    # The protocol has one more, which equals another row in the recipe's float32 features.
    assert len(set(ours)) == len(ours) == 9287


def test_parts_with_very_different_shares_of_fraud_get_a_warning():
    data = generated(5000)
    even = split_rows(data, None, 0, [], drop_repeats=False)
    assert imbalance_warnings(even) == []

    def with_share(share, rows=1000):
        return replace(generated(rows), labels=np.arange(rows) < share * rows)

    uneven = even._replace(
        train=with_share(0.016), validation=with_share(0.1, 10), test=with_share(0.34)
    )
    [warning] = imbalance_warnings(uneven)
    assert "34.0% of test rows are illicit, against 1.6% of training rows" in warning
