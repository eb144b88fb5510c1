"""A gallery agrees with a dict and brute force, after any sequence of operations."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import reidkit as rk

KEYS = st.sampled_from("abcdef")
IMAGE_INDICES = st.integers(0, 5)
LABELS = st.sampled_from([None, 7, "007", "ann"])
CAMERAS = st.sampled_from([None, "east", "west"])
TRACKS = st.sampled_from([None, 1, 2])
TIMES = st.sampled_from([None, 1.0, 2.0, 3.0])
CAMERA_LISTS = st.none() | st.lists(CAMERAS.filter(bool), max_size=2)


class GalleryMachine(RuleBasedStateMachine):
    def __init__(self, directory, models, image_paths, distances):
        super().__init__()
        self.models, self.image_paths, self.distances = models, image_paths, distances
        self.model_index = 0
        self.gallery = rk.Gallery.create(Path(tempfile.mkdtemp(dir=directory)), models[0])
        self.observer = rk.Gallery.open(self.gallery.path)
        self.entries = {}

    @rule(
        samples=st.lists(
            st.tuples(KEYS, IMAGE_INDICES, LABELS, CAMERAS, TRACKS, TIMES), min_size=1, max_size=5
        ),
        by_embedding=st.booleans(),
    )
    def add_or_update(self, samples, by_embedding):
        keys, image_indices, labels, cameras, tracks, timestamps = zip(*samples, strict=True)
        paths = [self.image_paths[index] for index in image_indices]
        options = {"keys": keys, "tracks": tracks, "timestamps": timestamps}
        if by_embedding:
            embeddings = self.models[self.model_index].embed(paths)
            self.gallery.add_embeddings(embeddings, labels, cameras, images=paths, **options)
        else:
            self.gallery.add(paths, labels, cameras, **options)
        for (key, _, *values), path in zip(samples, paths, strict=True):
            fields = dict(zip(rk.Entry._fields[1:], [*values, str(path)], strict=True))
            given = {name: value for name, value in fields.items() if value is not None}
            self.entries[key] = self.entries.get(key, rk.Entry(key, **fields))._replace(**given)

    @rule(labels=st.dictionaries(KEYS, LABELS))
    def relabel(self, labels):
        labels = {key: label for key, label in labels.items() if key in self.entries}
        self.gallery.set_labels(list(labels), list(labels.values()))
        for key, label in labels.items():
            self.entries[key] = self.entries[key]._replace(label=label)

    @rule(
        keys=st.none() | st.lists(KEYS, max_size=2),
        labels=st.none() | st.lists(LABELS.filter(bool), max_size=2),
        cameras=CAMERA_LISTS,
        before=TIMES,
    )
    def remove(self, keys, labels, cameras, before):
        if keys is labels is cameras is before is None:
            return
        expected_keys = [
            key
            for key, entry in self.entries.items()
            if (keys is labels is None or key in (keys or ()) or entry.label in (labels or ()))
            and (cameras is None or entry.camera in cameras)
            and (before is None or (entry.timestamp is not None and entry.timestamp < before))
        ]
        assert self.gallery.remove(keys, labels, cameras=cameras, before=before) == len(
            expected_keys
        )
        for key in expected_keys:
            del self.entries[key]

    @rule()
    def reindex(self):
        self.model_index = 1 - self.model_index
        self.gallery.reindex(self.models[self.model_index])

    @rule()
    def reopen(self):
        self.gallery = rk.Gallery.open(self.gallery.path)

    @rule(
        query=st.lists(IMAGE_INDICES, min_size=1, max_size=2),
        k=st.integers(1, 4),
        group_by=st.sampled_from([None, "label", "track"]),
        in_cameras=CAMERA_LISTS,
        since=st.sampled_from([None, None, 1.0, 2.0]),
        until=st.sampled_from([None, None, 2.0, 3.0]),
        exclude_keys=st.lists(KEYS, max_size=1),
    )
    def search(self, query, k, group_by, **filters):
        def get_group(entry):
            if group_by is None or getattr(entry, group_by) is None:
                return "key", entry.key
            return entry.label if group_by == "label" else (entry.camera, entry.track)

        def get_distance(entry):
            column = self.image_paths.index(Path(entry.source))
            return self.distances[self.model_index][query, column].mean()

        selected = [entry for entry in self.entries.values() if passes_filters(entry, **filters)]
        assert sorted(self.observer.list_entries(**filters)) == sorted(selected)
        group_distances = {}
        for entry in sorted(selected, key=get_distance):
            group_distances.setdefault(get_group(entry), get_distance(entry))

        queries = [[self.image_paths[index] for index in query]]
        (matches,) = self.observer.search(queries, k, group_by=group_by, **filters)
        distances = pytest.approx([match.distance for match in matches], abs=1e-4)
        entries = [self.entries[match.key] for match in matches]
        assert list(group_distances.values())[:k] == distances == list(map(get_distance, entries))
        assert len(set(map(get_group, entries))) == len(entries)
        for match, entry in zip(matches, entries, strict=True):
            assert entry in selected
            assert (*match[:3], match.track, match.timestamp) == entry[:5]

    @invariant()
    def assert_same_entries(self):
        for gallery in (self.gallery, self.observer):
            assert len(gallery) == len(self.entries)
            assert sorted(gallery.list_entries()) == sorted(self.entries.values())


def passes_filters(entry, in_cameras, since, until, exclude_keys):
    return (
        (in_cameras is None or entry.camera in in_cameras)
        and (since is None or (entry.timestamp is not None and entry.timestamp >= since))
        and (until is None or (entry.timestamp is not None and entry.timestamp <= until))
        and entry.key not in exclude_keys
    )


def test_gallery_agrees_with_an_in_memory_model(tmp_path, image_models, image_paths, monkeypatch):
    monkeypatch.setattr("reidkit.gallery.store._MIN_REMOVED_ROWS_TO_COMPACT", 4)
    monkeypatch.setattr("reidkit.gallery.search._INITIAL_ROWS_PER_GROUP", 1)
    monkeypatch.setattr("reidkit.gallery.search._MAX_ROWS_PER_GROUP", 1)
    distances = [model.pairwise_distances(image_paths, image_paths) for model in image_models]
    run_state_machine_as_test(
        lambda: GalleryMachine(tmp_path, image_models, image_paths, distances),
        settings=settings(max_examples=25, stateful_step_count=30),
    )
