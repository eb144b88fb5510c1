import pytest

import reidkit as rk
from tests.datasets.trees import get_split_sizes, load_names, write_empty_zip
from tests.helpers import write_images


def test_viper_and_grid_have_the_published_sizes(viper, grid, real_data):
    assert viper.summary() == {
        "layout": "VIPeR",
        "images": 1264,
        "people": 632,
        "cameras": 2,
        "distractors": 0,
    }
    assert grid.summary() == {
        "layout": "GRID",
        "images": 1275,
        "people": 250,
        "cameras": 2,
        "distractors": 775,
    }
    splits = real_data / "data/splits"
    assert {
        get_split_sizes(split) for split in rk.make_splits(grid, splits=splits / "grid.json")
    } == {(250, 125, 900)}
    subsampled_splits = rk.make_splits(viper, splits=splits / "viper.json", train_size=100)
    assert [get_split_sizes(split) for split in subsampled_splits] == [(200, 532, 532)] * 10
    assert set(viper.cameras[subsampled_splits[0].query]) == {"cam_a"}


def test_prid450s_masks_are_excluded(tmp_path):
    names = [
        f"cam_{camera}/{kind}_{i:04d}.png"
        for camera in "ab"
        for kind in ("img", "man", "auto")
        for i in range(1, 9)
    ]
    data = rk.load_dataset(write_images(tmp_path, names))
    assert (data.layout, len(data), get_split_sizes(rk.make_splits(data)[0])) == (
        "PRID450S",
        16,
        (8, 4, 4),
    )
    assert all("/img_" in path for path in data.paths)


def test_cuhk01_has_two_shots_in_each_camera(tmp_path):
    names = [
        f"campus/{identity:04d}{shot:03d}.png" for identity in range(1, 8) for shot in range(1, 5)
    ]
    data = rk.load_dataset(write_images(tmp_path, names))
    assert data.cameras[:4].tolist() == list("aabb")
    split = rk.make_splits(data)[0]
    assert (get_split_sizes(split), split.multi_shot) == ((12, 8, 8), True)
    assert (set(data.cameras[split.query]), set(data.cameras[split.gallery])) == ({"a"}, {"b"})


def test_market_has_one_split_without_junk_and_with_distractors(tmp_path):
    names = [
        f"bounding_box_train/000{identity}_c{camera}s1_000451_03.jpg"
        for identity in (2, 7)
        for camera in (1, 2)
    ]
    names += ["query/0001_c1s1_001051_00.jpg.jpg", "gt_bbox/0001_c1s1_001051_00.jpg"]
    names += [
        f"bounding_box_test/{identity}_c3s1_00{i}_01.jpg"
        for i, identity in enumerate(["-1", "0000", "0000", "0001"])
    ]
    data = rk.load_dataset(write_images(tmp_path, [f"Market/{name}" for name in names]))
    assert [get_split_sizes(split) for split in rk.make_splits(data)] == [(4, 1, 3)]
    assert len(set(data.ids[data.distractors])) == 2
    assert rk.load_dataset(tmp_path / "Market/bounding_box_test").ids.tolist() == ["", "", "0001"]


def make_market_names(
    template, train_ids, test_ids, directories=("bounding_box_train", "query", "bounding_box_test")
):
    splits = zip(directories, (train_ids, test_ids, test_ids), ((1, 2), (1,), (1, 2)), strict=True)
    return [
        f"{directory}/{template.format(identity, camera)}"
        for directory, ids, cameras in splits
        for identity in ids
        for camera in cameras
    ]


@pytest.mark.parametrize("first_test_id", [0, 4])
@pytest.mark.parametrize(
    "directories",
    [
        ("bounding_box_train", "query", "bounding_box_test"),
        ("train", "query", "gallery"),
        ("image_train", "image_query", "image_test"),
    ],
)
@pytest.mark.parametrize(
    "template",
    [
        "{:05}_c{}s1_000001_00.jpg",
        "{}_c{:03}_f01.jpg",
        "{0:04}/{0:04}_c{1}_1.png",
        "{0:04}/9/{0:04}_C{1}_F0001_X1.jpg",
        "{0:04}/{0:04}C{1}T0001F001.jpg",
    ],
)
def test_market_style_trees_have_one_split(tmp_path, template, directories, first_test_id):
    test_ids = range(first_test_id, first_test_id + 3)
    data = load_names(tmp_path, make_market_names(template, range(4), test_ids, directories))
    assert (len(data.identities), len(set(data.cameras)), data.distractors.sum()) == (7, 2, 0)
    assert [get_split_sizes(split) for split in rk.make_splits(data)] == [(8, 3, 6)]


def test_market_ignores_a_rearranged_copy_inside_it(tmp_path):
    names = make_market_names("{:04}_c{}s1_1.jpg", [1, 2], [3, 4])
    copy = make_market_names(
        "{0:04}/{0:04}_c{1}s1_1.jpg", [1, 2], [3, 4], ("train", "query", "gallery")
    )
    assert len(load_names(tmp_path, names + [f"pytorch/{name}" for name in copy])) == len(names)


def test_cuhk03_np_requires_a_variant_even_inside_a_zip(tmp_path):
    names = make_market_names("{:04}_c{}_1.png", [1, 2], [3, 4])
    path = write_empty_zip(
        tmp_path / "np.zip",
        [f"{variant}/{name}" for variant in ("detected", "labeled") for name in names],
    )
    with pytest.raises(ValueError, match=r"several data sets; pass .*detected or .*labeled"):
        rk.load_dataset(path)
    data = rk.load_dataset(path / "labeled")
    assert (data.layout, len(data)) == ("CUHK03-NP", len(names))


@pytest.mark.parametrize("directories", [("train", "test"), ("mask_train_v2", "mask_test_v2")])
def test_msmt17_follows_its_list_files(tmp_path, directories):
    names = [
        f"{i:04}/{i:04}_00{k}_{camera:02}_0113noon_0010_0.jpg"
        for i in range(3)
        for k, camera in enumerate((1, 14))
    ]
    write_images(tmp_path, [f"{directory}/{name}" for directory in directories for name in names])
    assert get_split_sizes(rk.make_splits(rk.load_dataset(tmp_path))[0]) == (6, 3, 3)
    lists = {"train": names[1:], "val": names[:1], "query": names[:3:2], "gallery": names[1::2]}
    for split, paths in lists.items():
        lines = [f"{path} {int(path[:4])}\n" for path in paths]
        (tmp_path / f"list_{split}.txt").write_text("".join(lines))
    data = rk.load_dataset(tmp_path)
    assert (data.layout, len(data.identities), set(data.cameras)) == ("MSMT17", 6, {"1", "14"})
    assert [get_split_sizes(split) for split in rk.make_splits(data)] == [(6, 2, 3)]
    gallery = rk.load_dataset(tmp_path / "list_gallery.txt")
    assert gallery.paths.tolist() == data.paths[data.roles == "gallery"].tolist()
    assert gallery.cameras.tolist() == ["14"] * 3


@pytest.mark.parametrize(
    ("suffixes", "frame_count"), [([".png"], 1), (["/0001.png", "/0002.png"], 2)]
)
def test_prid2011_has_the_published_protocol(tmp_path, suffixes, frame_count):
    names = [
        f"prid/cam_{camera}/person_{i + 1:04}{suffix}"
        for camera, person_count in (("a", 385), ("b", 749))
        for i in range(person_count)
        for suffix in suffixes
    ]
    split = rk.make_splits(load_names(tmp_path, names))[0]
    assert get_split_sizes(split) == (200 * frame_count, 100 * frame_count, 649 * frame_count)
    assert split.multi_shot == (frame_count > 1)
