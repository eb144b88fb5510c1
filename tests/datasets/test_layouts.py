import itertools
import logging
import re
import shlex
import shutil
import unicodedata
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

import reidkit as rk
from tests.datasets.trees import get_split_sizes, load_names
from tests.helpers import write_images

IGNORED_FILES = ["Thumbs.db", "notes.txt", ".hidden.jpg", "__MACOSX/ann/._1.jpg", ".cache/x/1.jpg"]


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("names", "layout", "cameras"),
    [
        (["007/a.JPG", "007/b.png", "7/a.jpeg"], "person/image", None),
        (["007_a.jpg", "007_b_c.TIFF", "7_a.webp"], "person_image", None),
        (
            ["east/007/1.jpg", "west/007/1.jpg", "west/7/1.bmp"],
            "camera/person/image",
            ["east", "west", "west"],
        ),
    ],
)
def test_directory_layouts_are_detected(tmp_path, names, layout, cameras, zipped):
    root = write_images(tmp_path / "crops", names + IGNORED_FILES)
    data = rk.load_dataset(shutil.make_archive(root, "zip", tmp_path, "crops") if zipped else root)
    assert (data.layout, data.ids.tolist()) == (layout, ["007", "007", "7"])
    assert (None if data.cameras is None else data.cameras.tolist()) == cameras
    assert [image[0, 0, 0] for image in data[[2, 0]].images] == [2, 0]


def expand(template, *value_lists):
    """Format `template` with every combination of the values."""
    return [template.format(*values) for values in itertools.product(*value_lists)]


PEOPLE, SITES, SHOTS = ["007", "008", "009"], ["east", "west"], [1, 2]


@pytest.mark.parametrize(
    ("names", "reason", "suggestions"),
    [
        (["frame_001.jpg", "frame_002.jpg"], "'frame' looks like a generic name", []),
        (["cam1_01.jpg", "cam2_02.jpg"], "'cam1' looks like a camera", []),
        (["1.jpg", "2.jpg"], "1.jpg does not match the layout person_image", []),
        (expand("{}_1.jpg", [1738332300, 1738332301]), "looks like a time", []),
        (expand("{}/hall_{}.jpg", ["person", "handbag"], SHOTS), "a detector's class", []),
        (expand("cam{}/person/{}.jpg", SHOTS, SHOTS), "a detector's class", []),
        (expand("cam{}/{}.jpg", SHOTS, SHOTS), "'cam1' looks like a camera", []),
        (["ann_1.jpg", "ann_2.jpg"], "would have the identity 'ann'", ["person_image"]),
        (
            expand("x/{}.jpg", range(100)) + expand("y/{}.jpg", range(100)),
            "100 images each",
            ["person/image"],
        ),
        (expand("cam{}/{}_1.jpg", SHOTS, PEOPLE), "like a camera", ["camera/person_image"]),
        (
            expand("{}/{}_1.jpg", SITES, PEOPLE),
            "'007' of the file names",
            ["camera/person_image", "person/image"],
        ),
        (expand("{}/cam{}/1.jpg", PEOPLE, SHOTS), "like a camera", ["person/camera/image"]),
        (expand("{}/{}/1.jpg", ["test", "train"], PEOPLE), "like a split", ["{split}/{id}/*"]),
        (expand("{}/{}_1.jpg", ["test", "train"], PEOPLE), "like a split", ["{split}/{id}_*"]),
        (expand("2025-01-0{}/{}/1.jpg", SHOTS, PEOPLE), "like a time", ["person/image"]),
        (expand("{}/cam{}_1.jpg", PEOPLE, SHOTS), "different cameras", ["{id}/cam{camera:d}*"]),
        (expand("{}_a_c{}.jpg", PEOPLE, SHOTS), "different cameras", ["{id}_*_c{camera:d}*"]),
        (expand("cam{}_{}_1.jpg", SHOTS, PEOPLE), "like a camera", ["{camera}_{id}_*"]),
        (
            expand("{}_{}_1.jpg", SITES, PEOPLE),
            "'007' of the file",
            ["{camera}_{id}_*", "person_image"],
        ),
        (expand("{}/f1_id{}.jpg", SITES, PEOPLE), "different identities", ["{camera}/*_id{id:d}*"]),
        (expand("track_{}/{}.jpg", SHOTS, SHOTS), "like a track", ["{track}/*"]),
        (expand("{}/cam_{}.jpg", PEOPLE, "ab"), "different cameras", ["{id}/cam_{camera:1}*"]),
        (expand("{}.mp4/{}.jpg", SITES, SHOTS), "'east.mp4' looks like", []),
        (expand("person_{}_{}.jpg", PEOPLE, SHOTS), "'person' looks like", ["*_{id}_*"]),
        (["a/1.jpg", "x/b/1.jpg"], "at different depths", ["person/image"]),
    ],
)
def test_contradicted_guess_raises_and_suggests_layouts_that_fit(
    tmp_path, names, reason, suggestions
):
    with pytest.raises(ValueError, match=re.escape(reason)) as exc_info:
        rk.load_dataset(write_images(tmp_path, names))
    quoted_layouts = re.findall(r"--layout (\S+) \((?!layout)", str(exc_info.value))
    assert shlex.split(" ".join(quoted_layouts)) == suggestions
    for layout in [*suggestions, "unlabelled"]:
        assert len(rk.load_dataset(tmp_path, layout=layout)) == len(names)


@pytest.mark.parametrize(
    "names",
    [
        expand("{}/{}.jpg", ["Ann", "Val", "Cat", "Cami", "Bob", "Eve", "Nan"], SHOTS),
        expand("{}/{}_{}.jpg", ["ann", "bob"], ["front", "back", "side"], SHOTS),
        [f"p{i % 20}/{uuid.uuid5(uuid.NAMESPACE_OID, str(i))}.jpg" for i in range(1000)],
        expand("{}/IMG_{}.jpg", ["ann", "bob"], range(50)),
        expand("{0}/{0}_{1}.jpg", ["person_1", "person_2"], SHOTS),
        expand("{}/{}.jpg", [f"{letter}{i}" for letter in "ABC" for i in SHOTS], SHOTS),
    ],
)
def test_ordinary_names_do_not_contradict_the_guess(tmp_path, names):
    assert load_names(tmp_path, names).ids.tolist() == [
        name.split("/")[0] for name in sorted(names)
    ]


@given(
    samples=st.lists(
        st.tuples(st.sampled_from(["007", "7", "Zoë", "a b"]), st.sampled_from(["east", "2"])),
        min_size=1,
        max_size=8,
    ),
    template_and_layout=st.sampled_from(
        [
            ("{camera}/{label}/{i}.jpg", "camera/person/image"),
            ("{label}/{camera}/{i}.jpg", "person/camera/image"),
            ("{camera}/{label}_x_{i}.jpg", "camera/person_image"),
            ("{camera}/{label}/{i}.jpg", "camera/track/image"),
            ("{camera}_{label}_{i}.JPG", "{camera}_{id}_*"),
            ("{i}_x_{label}/cam-{camera}.png", "*_{person}/CAM-{camera}"),
            ("{label}/{i}/{label}.{camera}.png", "{id}/*/{id}.{camera}.png"),
            ("{i:04d}{camera}-{label}.png", "{frame:4}{camera}-{track}"),
        ]
    ),
    prefix=st.sampled_from(["", "export/site 4/"]),
    form=st.sampled_from(["NFC", "NFD"]),
)
def test_random_trees_are_read_back(tmp_path, samples, template_and_layout, prefix, form):
    template, layout = template_and_layout
    names = [
        template.format(label=label, camera=camera, i=i)
        for i, (label, camera) in enumerate(samples)
    ]
    data = load_names(
        tmp_path, [unicodedata.normalize(form, prefix + name) for name in names], layout=layout
    )
    labels = data.tracks if "track" in layout else data.ids
    assert sorted(zip(labels, data.cameras, strict=True)) == sorted(samples)
    assert data.distractors.all() == ("track" in layout)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("people", "layout must be one of"),
        ("{name}_*", "the fields of layout are"),
        ("{id_*", "unmatched brace"),
        ("{id}-*", "a/b_1.jpg does not match"),
        ("{id}/{id}_*", "has both 'a' and 'b' as its id"),
    ],
)
def test_invalid_pattern_raises_value_error(tmp_path, layout, message):
    with pytest.raises(ValueError, match=message):
        load_names(tmp_path, ["a/b_1.jpg"], layout=layout)


def test_track_directories_are_detected_and_give_no_ids(tmp_path):
    summary = load_names(tmp_path, expand("{}/track_{}/{}.jpg", SITES, SHOTS, SHOTS)).summary()
    assert (summary["layout"], summary["people"], summary["tracks"]) == ("camera/track/image", 0, 4)


def test_unlabelled_tree_keeps_cameras_that_are_named_as_such(tmp_path):
    data = load_names(tmp_path, expand("cam{}/5/1.jpg", SHOTS), layout="unlabelled")
    assert (data.ids.tolist(), data.cameras.tolist()) == (["", ""], ["cam1", "cam2"])
    assert load_names(tmp_path, expand("{}/1.jpg", SITES), layout="unlabelled").cameras is None


def test_numbers_that_repeat_in_training_and_test_are_different_identities(tmp_path):
    names = expand("{}/{}/{}.jpg", ["test", "train"], PEOPLE, SHOTS)
    data = load_names(tmp_path, names, layout="{split}/{id}/*")
    assert len(data.identities) == 6
    assert [get_split_sizes(split) for split in rk.make_splits(data)] == [(6, 3, 3)]


def test_junk_is_dropped_and_the_reading_is_logged(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "reidkit"):
        data = load_names(tmp_path, expand("{}/1.jpg", ["-1", "ann", "bob", "unknown"]))
    assert data.ids.tolist() == ["ann", "bob", ""]
    assert caplog.messages == [
        "Read '0.zip' as 'person/image' (images: 3, people: 2, distractors: 1, cameras: 0); "
        "ignored 1 with the junk id -1"
    ]
