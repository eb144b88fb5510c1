import numpy as np
import pytest
from numpy.testing import assert_array_equal

import reidkit as rk
from tests.datasets.trees import get_split_sizes


def test_random_splits_have_disjoint_identities_and_depend_on_the_seed():
    data = rk.Dataset(np.array([*"aaabbbcccddd", "", ""]))
    for split in rk.make_splits(data):
        assert get_split_sizes(split) == (6, 4, 4)
        assert not set(data.ids[split.train]) & set(data.ids[np.append(split.query, split.gallery)])
        assert set(data.ids[split.gallery]) == {*data.ids[split.query], ""}
        assert sorted([*split.train, *split.query, *split.gallery]) == list(range(len(data)))
    assert get_split_sizes(rk.make_splits(data, gallery="all")[0]) == (6, 6, 8)
    first, repeated, reseeded = (
        [split.train for split in rk.make_splits(data, random_state=seed)] for seed in (1, 1, 2)
    )
    assert_array_equal(first, repeated)
    assert not np.array_equal(first, reseeded)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_size": 5}, "train_size must be between 2 and 4 .*, got 5"),
        ({"train_size": 1}, "train_size must be between 2 and 4 .*, got 1"),
        ({"trials": 0}, "trials must be at least 1, got 0"),
        ({"trials": 2, "splits": [["a", "b"]]}, "trials must be at most 1 .*, got 2"),
        ({"gallery": "both"}, "gallery must be 'single' or 'all', got 'both'"),
    ],
)
def test_invalid_split_options_raise_value_error(options, message):
    with pytest.raises(ValueError, match=message):
        rk.make_splits(rk.Dataset(np.array([*"aabbccdd"])), **options)


def test_split_files_are_parsed_and_validated(tmp_path):
    data, file = (
        rk.Dataset(np.array(["001", "002", "003", "000"]).repeat(2)),
        tmp_path / "splits.json",
    )
    file.write_text('{"trials": [{"train": [1.0, "003"]}]}', encoding="utf-8-sig")
    assert rk.make_splits(data, splits=file)[0].train.tolist() == [0, 1, 4, 5]
    for text, message in [
        (
            '{"trials": [{"train": [1, 9]}]}',
            "splits contains the id 9, which is not in the data set",
        ),
        ('{"trials": [{"train": [0, 1, 2, 3]}]}', "the test set is empty: all 4 identities"),
        ('{"trials": [{"train": [1, 2, 3]}]}', "gallery must contain at least 2 identities, got 1"),
        ('{"trials": [{"train": [1, null]}]}', "must be integers or strings, got None"),
        ('{"trials": [{"train": [2, true]}]}', "must be integers or strings, got True"),
        ('{"trials": [{"train": [[1, 2]]}]}', "must be integers or strings"),
        ("[" * 100_000, "not valid JSON"),
        ("[1, 2]", "must have the form"),
        ("{", "not valid JSON"),
    ]:
        file.write_text(text)
        with pytest.raises(ValueError, match=message):
            rk.make_splits(data, splits=file)
