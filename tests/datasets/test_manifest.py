import csv
import unicodedata
from datetime import UTC, datetime

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import reidkit as rk
from tests.helpers import write_images

CANONICAL = "path,id,camera\na/1.jpg,007,east\na/2.jpg,7,west\nb/é 3.jpg,,west\n"
VARIANTS = {
    "canonical": CANONICAL,
    "semicolons": CANONICAL.replace(",", ";"),
    "tabs": CANONICAL.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CANONICAL.replace("\n", "\r\n"),
    "title": "Site 4, by id\n,,\n" + CANONICAL,
    "separator line": "sep=;\n" + CANONICAL.replace(",", ";"),
    "alternative headers": CANONICAL.replace("path,id,camera", "File Name,Person ID,CAM"),
    "empty rows": CANONICAL.replace("\n", "\n,,\n\n"),
    "backslashes": CANONICAL.replace("/", "\\"),
    "spaces and quotes": CANONICAL.replace(",", ", ").replace("007", '"007"'),
    "extra columns": "".join(f"{i},{line},x\n" for i, line in enumerate(CANONICAL.splitlines())),
    "duplicated content": CANONICAL + CANONICAL,
    "no header": CANONICAL.partition("\n")[2],
    "missing value": CANONICAL.replace(",,west", ",NA,west"),
    "decimal id": CANONICAL.replace(",7,", ",7.0,"),
    "camera case": CANONICAL.replace(",,west", ",,West"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_manifest_variants_give_the_same_dataset(tmp_path, variant):
    (tmp_path / "m.CSV").write_bytes(VARIANTS[variant].encode())
    data = rk.load_dataset(tmp_path / "m.CSV")
    assert data.paths.tolist() == [
        str(tmp_path / name) for name in ("a/1.jpg", "a/2.jpg", "b/é 3.jpg")
    ]
    assert data.ids.tolist() == ["007", "7", ""]
    assert data.cameras.tolist() == ["east", "west", "west"]
    assert data.distractors.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"foto,naam\na.jpg,1\n", "no header row with the columns path and id"),
        (b"path,naam\na.jpg,1\n", "no column is named id or track, and 'naam' is not recognized"),
        (b"0,a.jpg,1\n", "line 1 is no header"),
        (b"a.jpg cam1\nb.jpg cam2\n", "line 1 is no header"),
        (b"a.jpg 0 5\nb.jpg 0 6\n", "line 1 is no header"),
        (b'path,id,note\na.jpg,1,"tall\nb.jpg,2,ok\n', "line 2 is malformed"),
        (b'path,id,note\na.jpg,1,"tall\nb.jpg,2,ok\nc.jpg,3,6"\n', "not closed until line 4"),
        (b"path,id\na.jpg,1\nb.jpg", "line 3 has 1 cells"),
        (b"path,id\na.jpg,1\nTotal,1\n", "line 3: 'Total' is not the path of an image"),
        (b"path,id\na.jpg,1.23E+11\n", "line 2: the id '1.23E.11' is a spreadsheet's"),
        (b"path,id\na.jpg,#REF!\n", "line 2: the id '#REF!' is a spreadsheet's"),
        (b"path,label\na.jpg,person\nb.jpg,car\n", "'label' has classes"),
        (b"path,id,split\na.jpg,1,2\n", "line 2: the split must be"),
        (b"path,id,time\na.jpg,1,\nb.jpg,1,01/02/2025 10:00\n", "line 3: the order of day"),
        (b"path,id,time\na.jpg,1,45688.4166\n", "seconds or a spreadsheet's day numbers"),
        (b"path;id;x;y;w;h\na.jpg;1;1,200;0;9;9\n", "line 2: the comma in the left '1,200'"),
        (b"path,id,x1,y1,x2\na.jpg,1,2,3,4\n", "the box is incomplete"),
        (b"path,id,x,y,w,h\na.jpg,1,2,3,4,\n", "line 2 has part of a box"),
        (b"path,id,x,y,w,h\na.jpg,1,.2,.3,.1,.5\n", "boxes must be in pixels"),
        (b"path,id,x1,y1,x2,y2\na.jpg,1,50,9,30,80\n", "line 2 has a box of negative size"),
        (b"path,id,bbox\na.jpg,1,1 2 30 80\n", "name it xyxy or xywh"),
        (b"path,track,frame\na.mp4,1,0\n", "line 2 names a video, so it needs a frame"),
        ("path,id\na.jpg,1\n".encode("utf-16-le"), "--encoding utf-16"),
        (b"path,id\n", "lists no images"),
        (b"path,id,person\na.jpg,1,ann\n", "'id' and 'person' match the same column, id"),
        (b"path,id\na.jpg,1\na.jpg,2\n", "line 3 repeats a.jpg with a different id"),
        (b"path,id\na,b.jpg,1\n", "line 2 has 3 cells, but the header has 2"),
        (b"path,id\n,1\n", "line 2 has an empty path"),
        (b"path,id\na.jpg,Ann\nb.jpg,ann\n", "line 3: the ids 'Ann' and 'ann' differ only in case"),
        ("path,id\né.jpg,1\n".encode("cp1252"), "not UTF-8.*--encoding cp1252"),
    ],
)
def test_invalid_manifest_raises_with_the_cause(tmp_path, content, message):
    (tmp_path / "m.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        rk.load_dataset(tmp_path / "m.csv")


def load_text(directory, text, name="m.csv", **options):
    (directory / name).write_text(text, encoding="utf-8")
    return rk.load_dataset(directory / name, **options)


def write_workbook(path, rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(path)
    return workbook


LABELS = st.sampled_from(["007", "7", "Zoë", "Nan", "o'neil", 'a "b", c; d', "李", ""])


@given(
    records=st.lists(
        st.tuples(LABELS, LABELS, st.integers(0, 9), st.integers(0, 10**9)), min_size=1, max_size=8
    ),
    order=st.permutations(range(5)),
    dialect=st.sampled_from([",", ";", "\t", "|", "xlsx"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-16", "gb18030"]),
    missing=st.sampled_from(["", "NA", "NaN", "nan", "NULL", "None", "<NA>", "\\N", "#N/A", "?"]),
)
def test_random_manifests_are_read_back(
    tmp_path, records, order, dialect, quoting, newline, encoding, missing
):
    rows = [["File name", "person_id", "Camera", "tracker_id", "Timestamp"]]
    for i, (identity, camera, track, seconds) in enumerate(records):
        time = datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
        rows.append([f"x y/{i}#1.jpg", identity or missing, camera or "east", track, time])
    rows = [[row[i] for i in order] for row in rows]
    path = tmp_path / ("m.xlsx" if dialect == "xlsx" else "m.csv")
    if dialect == "xlsx":
        write_workbook(path, [["Site 4"], [], *rows])
    else:
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=dialect, quoting=quoting, lineterminator=newline).writerows(
                rows
            )
    data = rk.load_dataset(path, encoding=encoding)
    assert data.paths.tolist() == [str(tmp_path / f"x y/{i}#1.jpg") for i in range(len(records))]
    actual = zip(data.ids, data.cameras, map(int, data.tracks), data.timestamps, strict=True)
    assert list(actual) == [(i, camera or "east", *rest) for i, camera, *rest in records]


@pytest.mark.parametrize("line", ["{} {}", "{}\t{}", "{},{}", "{1};{0}", "{1} {0}", '"{}" {}'])
def test_lists_without_a_header_are_read(tmp_path, line):
    rows = [("my crops/a.jpg", "3"), ("b.jpg", "-1"), ("c.jpg", "4"), ("d.jpg", "-1.0")]
    data = load_text(tmp_path, "\n".join(line.format(*row) for row in rows), "list.txt")
    assert data.paths.tolist() == [str(tmp_path / "my crops/a.jpg"), str(tmp_path / "c.jpg")]
    assert data.ids.tolist() == ["3", "4"]


@pytest.mark.parametrize("text", ["a b.jpg\nc.jpg\n", "path\na b.jpg\nc.jpg\n"])
def test_list_of_paths_requires_unlabelled(tmp_path, text):
    with pytest.raises(ValueError, match=r"--unlabelled|no header"):
        load_text(tmp_path, text)
    paths = load_text(tmp_path, text, layout="unlabelled").paths
    assert paths.tolist() == [str(tmp_path / "a b.jpg"), str(tmp_path / "c.jpg")]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("x_1,x_2,y_1,y_2", "10,40,20,100"),
        ("width,height,xmin,ymin,xmax,ymax", "160,120,10,20,40,100"),
        ("x,y,w,h", '"10,2",19.9,30,80'),
        ("bb_left,bb_top,bb_width,bb_height", "11,21,30,80"),
        ("x_center,y_center,width,height", "25,60,30,80"),
        ("bbox_xywh", '"[10, 20, 30, 80]"'),
    ],
)
def test_box_columns_crop(tmp_path, header, cells):
    frame = np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8)
    write_images(tmp_path, ["0.png"], [frame])
    data = load_text(tmp_path, f"path,id,{header}\n0.png,a,{cells}\n")
    assert_array_equal(data.images[0], frame[20:100, 10:40])


@pytest.mark.parametrize("left", ["1,200.25", "1.200,25", "1\xa0200,25", "1'200"])
def test_thousands_separators_are_read(tmp_path, left):
    data = load_text(tmp_path, f"path;id;x;y;w;h\na.jpg;1;{left};0;9;9\n")
    assert data.paths[0].endswith("#xywh=1200,0,9,9")


def test_manifest_that_starts_like_a_track_file_is_a_manifest(tmp_path):
    data = load_text(tmp_path, "frame,track,x,y,w,h,path\n1,5,0,0,9,9,a.jpg\n")
    assert (data.layout, data.tracks.tolist()) == ("manifest", ["5"])


def test_missing_video_is_a_bad_image(tmp_path):
    write_images(tmp_path, ["a.png"])
    data = load_text(tmp_path, "path,id,frame\na.png,1,1\nb.mp4,1,5\n")
    assert list(data.without_bad_images()[1]) == [str(tmp_path / "b.mp4#frame=5")]


def test_images_that_have_the_size_of_their_box_are_not_cropped_again(tmp_path):
    write_images(tmp_path, ["0.png"])
    assert load_text(tmp_path, "path,id,x,y,w,h\n0.png,a,3,4,8,16\n").images[0].shape == (16, 8, 3)


@pytest.mark.parametrize(
    ("header", "cells", "seconds"),
    [
        ("date,time", "02.01.1970,00:01", None),
        ("date,time", "1970-01-02,00:01", 86460),
        ("time", "0:01:00.5", 60.5),
        ("frame", "12", 12),
    ],
)
def test_time_columns_give_timestamps(tmp_path, header, cells, seconds):
    text = f"path,track,{header}\na.jpg,5,{cells}\n"
    if seconds is None:
        with pytest.raises(ValueError, match="order of day and month"):
            load_text(tmp_path, text)
    else:
        data = load_text(tmp_path, text)
        assert (data.ids.tolist(), data.timestamps.tolist()) == ([""], [seconds])


@pytest.mark.parametrize(
    ("header", "splits", "query_count", "gallery_size"),
    [
        ("split", ["train", "Query", "gallery"], 2, 4),
        ("split", ["train", "query", "test"], 2, 4),
        ("subset", ["train", "test", "test"], 4, 2),
        ("split", ["train", "validation", "validation"], 4, 2),
        ("split,is_query,is_gallery", ["train,,", "val,True,False", "val,False,True"], 2, 4),
    ],
)
def test_split_column_defines_the_protocol(tmp_path, header, splits, query_count, gallery_size):
    rows = [(identity, splits[0]) for identity in "aabb"]
    rows += [(identity, splits[min(k, 2)]) for identity in "cd" for k in (1, 2, 3)]
    lines = [f"{i}.jpg,{identity},{split}" for i, (identity, split) in enumerate(rows)]
    (split,) = rk.make_splits(load_text(tmp_path, "\n".join([f"path,id,{header}", *lines])))
    assert split.train.tolist() == [0, 1, 2, 3]
    assert (len(split.query), len(split.gallery)) == (query_count, gallery_size)


def test_image_in_both_queries_and_gallery_raises_without_cameras(tmp_path):
    rows = [f"{i}.jpg,{i},{split}" for i in range(4) for split in ("query", "gallery")]
    data = load_text(tmp_path, "\n".join(["path,id,split", *rows]))
    with pytest.raises(ValueError, match="is in both the queries and the gallery"):
        rk.make_splits(data)


def test_composed_path_finds_a_decomposed_file_name(tmp_path):
    write_images(tmp_path, [unicodedata.normalize("NFD", "José.png")])
    assert load_text(tmp_path, "path,id\nJosé.png,a\n").images[0].shape == (16, 8, 3)


def test_workbook_cells_without_values_raise(tmp_path):
    path = tmp_path / "m.xlsx"
    workbook = write_workbook(path, [["path", "id"], ["a.jpg", 7], ["b.jpg", "=B2"]])
    with pytest.raises(ValueError, match="formula in B3 has no stored value"):
        rk.load_dataset(path)
    workbook.active.merge_cells("B2:B3")
    workbook.save(path)
    with pytest.raises(ValueError, match="B2:B3 are merged"):
        rk.load_dataset(path)
