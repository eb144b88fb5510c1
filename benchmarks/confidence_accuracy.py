"""The false-accept rates and probabilities of gallery searches, against their targets.

    python -m benchmarks.confidence_accuracy [--features-directory DIR] [--cache-directory DIR]

It reads REIDKIT_TEST_DATA and REIDKIT_MARKET, prints one table, and exits with 1 if a cell misses
its target. Each trial enrols a random half of a site's test identities; the rest are impostors.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import reidkit as rk
from benchmarks.accuracy import ARCHIVE_NAMES, print_row
from reidkit.models.adapter import ModelAdapter

SITES = ("viper", "grid", "market")
FOREIGN_SITES = {"viper": "grid", "grid": "viper", "market": "viper"}  # where a model comes from
FILE_SUFFIXES = {"auto": [""], "pretrained": ["-intel", ""]}
RATES = np.array([0.01, 0.05, 0.2])
MAX_RATE_FACTOR, MIN_RECALL_RATIO, MAX_PROBABILITY_ERROR = 2, 0.75, 0.1
STANDARD_ERRORS = 2  # the allowance for sampling error
MARKET_SUBSETS = {"train": (200, 6), "gallery": (300, 20)}  # identities, and images of each
MAX_QUERIES = 300  # of each kind, in a trial
NEIGHBOR_COUNT = 10


class Site(NamedTuple):
    """The test samples of a data set, embedded by one model."""

    embeddings: np.ndarray
    ids: np.ndarray
    cameras: np.ndarray
    is_distractor: np.ndarray


@dataclass(frozen=True)
class Situation:
    """`select_entries` maps (site, enrolled mask, query camera mask, rng) to sample indices."""

    name: str
    select_entries: Callable
    grouping: str | None = "label"  # or "track"
    frame_count: int = 1  # near-duplicates of each entry
    has_track_queries: bool = False
    needs_multiple_shots: bool = False


def select_one_per_identity(site, mask, rng):
    indices = rng.permutation(np.flatnonzero(mask))
    return indices[np.unique(site.ids[indices], return_index=True)[1]]


def select_other_cameras(site, is_enrolled, is_query_camera, rng):
    return select_one_per_identity(site, is_enrolled & ~is_query_camera, rng)


def select_own_camera(site, is_enrolled, is_query_camera, rng):
    return select_one_per_identity(site, is_enrolled & is_query_camera, rng)


def select_any_camera(site, is_enrolled, _is_query_camera, rng):
    return select_one_per_identity(site, is_enrolled, rng)


def select_all_images(site, is_enrolled, is_query_camera, rng):
    """Keep one image of every second identity out of the gallery, as its query."""
    has_query = is_enrolled & np.isin(site.ids, np.unique(site.ids[is_enrolled])[::2])
    held_out = select_one_per_identity(site, has_query & is_query_camera, rng)
    return np.setdiff1d(np.flatnonzero(is_enrolled), held_out)


SITUATIONS = [
    Situation("One image each", select_other_cameras),
    Situation("Mixed cameras", select_any_camera),
    Situation("All images", select_all_images),
    Situation("All images, unlabelled", select_all_images, grouping=None),
    Situation("5 near-duplicates, unlabelled", select_other_cameras, grouping=None, frame_count=5),
    Situation("The query's camera", select_own_camera, needs_multiple_shots=True),
    Situation("Tracks", select_all_images, grouping="track", needs_multiple_shots=True),
    Situation(
        "Track as query", select_other_cameras, has_track_queries=True, needs_multiple_shots=True
    ),
]


def split_dataset(name, data):
    """Return the indices of the training samples and of the test samples."""
    rng = np.random.default_rng(0)
    if name != "market":
        identities = rng.permutation(data.identities)
        is_train = np.isin(data.ids, identities[: len(identities) // 2])
        return np.flatnonzero(is_train), np.flatnonzero(~is_train)

    def select_subset(role, identity_count, image_count):
        mask = (data.roles == role) & ~data.distractors
        identities = rng.permutation(np.unique(data.ids[mask]))[:identity_count]
        indices = [rng.permutation(np.flatnonzero(mask & (data.ids == i))) for i in identities]
        return np.sort(np.concatenate([each[:image_count] for each in indices]))

    return [select_subset(role, *sizes) for role, sizes in MARKET_SUBSETS.items()]


@cache
def load_features(name, features, part_index, features_directory):
    """Return the training set (part 0) or the test set (part 1), with raw descriptors."""
    if features_directory is None:
        directory = Path(os.environ["REIDKIT_TEST_DATA"], "data")
        path = os.environ["REIDKIT_MARKET"] if name == "market" else directory / ARCHIVE_NAMES[name]
        data = rk.load_dataset(path)
        return rk.extract_features(data[split_dataset(name, data)[part_index]], features)
    files = [
        rk.load_dataset(features_directory / f"{name}{s}.npz") for s in FILE_SUFFIXES[features]
    ]
    parts = [data[split_dataset(name, data)[part_index]] for data in files]
    return replace(
        parts[0],
        features=np.hstack([part.features for part in parts]),
        descriptors=",".join(part.descriptors for part in parts),
    )


def load_model(training_site, features, arguments):
    if training_site is None:
        return rk.load_pretrained()
    path = arguments.cache_directory / f"{training_site}-{features}.reid"
    if not path.exists():
        data = load_features(training_site, features, 0, arguments.features_directory)
        rk.save(rk.train(data), path)
    return rk.load(path)


def embed_site(model, training_site, name, features, arguments):
    path = arguments.cache_directory / f"{training_site}-{features}-{name}.npz"
    if not path.exists():
        data = load_features(name, features, 1, arguments.features_directory)
        cameras = np.char.add("" if name == training_site else "new", data.cameras.astype(str))
        if training_site is None:  # a network's row begins with its embedding
            rows = data.features[:, : model.learner_.n_features_in_]
        else:
            rows = ModelAdapter(model).select_features(data).features
        np.savez(path, model.embed(rows, cameras), data.ids, cameras, data.distractors)
    with np.load(path) as arrays:
        return Site(*arrays.values())


def fill_gallery(gallery, site, indices, situation, rng, key_prefix=""):
    """Add the entries, with keys of the form "prefix:identity:number"."""
    indices = indices.repeat(situation.frame_count)
    embeddings, ids = site.embeddings[indices], site.ids[indices]
    if situation.frame_count > 1:  # each frame moves a tenth of the way to another image
        embeddings = 0.9 * embeddings + 0.1 * rng.permutation(embeddings)
    gallery.add_embeddings(
        embeddings,
        ids if situation.grouping == "label" else None,
        site.cameras[indices],
        tracks=ids if situation.grouping == "track" else None,
        keys=[f"{key_prefix}:{identity}:{number}" for number, identity in enumerate(ids)],
    )


def select_queries(site, mask, situation, rng):
    """Return the sample indices of each query."""
    indices = rng.permutation(np.flatnonzero(mask))
    if not situation.has_track_queries:
        return list(indices[:MAX_QUERIES, None])
    tracks = [indices[site.ids[indices] == identity] for identity in np.unique(site.ids[indices])]
    return [track for track in tracks if len(track) > 1]


def search_gallery(gallery, site, queries):
    """Return a record for each query."""
    search = partial(
        gallery.search_embeddings,
        [site.embeddings[indices] for indices in queries],
        NEIGHBOR_COUNT,
        [site.cameras[indices[0]] for indices in queries],
    )
    records = []
    for indices, matches, *accepted in zip(
        queries, search(), *(search(false_accept_rate=rate) for rate in RATES), strict=True
    ):
        identity = str(site.ids[indices[0]])
        genuine = {
            match: match.distance for match in matches if match.key.split(":")[1] == identity
        }
        records.append(
            {
                "identity": identity,
                "distance": matches[0].distance,
                "probability": matches[0].probability,
                "is_correct": matches[0] in genuine,
                "genuine_distance": min(genuine.values(), default=np.inf),
                "has_match": [bool(each) for each in accepted],
                "has_true_match": [any(match in genuine for match in each) for each in accepted],
            }
        )
    return records


def run_trial(gallery, site, situation, seed):
    """Return the records of genuine and of impostor queries, and whether copies change them."""
    rng = np.random.default_rng(seed)
    identities = rng.permutation(np.unique(site.ids[~site.is_distractor]))
    is_enrolled = np.isin(site.ids, identities[: len(identities) // 2])
    cameras, counts = np.unique(site.cameras[~site.is_distractor], return_counts=True)
    is_query_camera = site.cameras == rng.choice(cameras[2 * counts >= counts.max()])
    entries = situation.select_entries(site, is_enrolled, is_query_camera, rng)
    is_query = is_query_camera & ~site.is_distractor & ~np.isin(np.arange(len(site.ids)), entries)
    is_genuine = np.isin(site.ids, site.ids[entries])
    queries = [
        select_queries(site, is_query & m, situation, rng) for m in (is_genuine, ~is_genuine)
    ]

    gallery.remove(gallery.keys())
    fill_gallery(gallery, site, entries, situation, np.random.default_rng(seed))
    genuine, impostor = (search_gallery(gallery, site, each) for each in queries)
    if seed > 0:
        return genuine, impostor, False
    fill_gallery(gallery, site, entries, situation, np.random.default_rng(seed), "copy")
    is_changed = any(
        first["has_match"] != second["has_match"]
        or abs(first["probability"] - second["probability"]) > 1e-6
        for first, second in zip(genuine, search_gallery(gallery, site, queries[0]), strict=True)
    )
    return genuine, impostor, is_changed


def stack_records(trials):
    records = [record for trial in trials for record in trial]
    return {name: np.array([record[name] for record in records]) for name in records[0]}


def format_cell(text, is_met):
    return text if is_met else f"**{text}**"


def assess_rates(impostor):
    """Trials reuse identities, so the sampling error is that of one query for each."""
    rates, identity_count = impostor["has_match"].mean(axis=0), len(set(impostor["identity"]))
    lower, upper = RATES / MAX_RATE_FACTOR, RATES * MAX_RATE_FACTOR
    lower_error, upper_error = (np.sqrt(p * (1 - p) / identity_count) for p in (lower, upper))
    is_met = (rates >= lower - STANDARD_ERRORS * lower_error) & (
        rates <= upper + STANDARD_ERRORS * upper_error
    )
    return [format_cell(f"{100 * rate:.1f}", met) for rate, met in zip(rates, is_met, strict=True)]


def assess_recall(genuine, impostor):
    thresholds = np.quantile(impostor["distance"], RATES)
    best_counts = (genuine["genuine_distance"][:, None] <= thresholds).sum(axis=0)
    ratios = genuine["has_true_match"].sum(axis=0) / np.maximum(best_counts, 1)
    return [format_cell(f"{100 * ratio:.0f}", ratio >= MIN_RECALL_RATIO) for ratio in ratios]


def assess_probabilities(genuine, impostor):
    """Return the largest error of the first match's probability, over the fifths of its range."""
    counts = [len(records["identity"]) for records in (genuine, impostor)]
    weights = np.repeat(1 / np.array(counts), counts)
    stated, is_correct, identities = (
        np.concatenate([genuine[name], impostor[name]])
        for name in ("probability", "is_correct", "identity")
    )
    errors, is_met, bins = [], True, np.minimum(5 * stated, 4).astype(int)
    for mask in (bins == index for index in np.unique(bins)):
        mean, share = (np.average(x[mask], weights=weights[mask]) for x in (stated, is_correct))
        standard_error = np.sqrt(mean * (1 - mean) / len(set(identities[mask])))
        errors.append(mean - share)
        is_met &= abs(mean - share) <= max(MAX_PROBABILITY_ERROR, STANDARD_ERRORS * standard_error)
    return format_cell(f"{100 * max(errors, key=abs):+.0f}", is_met)


def assess_situation(gallery, site, situation, trial_count):
    genuine, impostor, is_changed = zip(
        *(run_trial(gallery, site, situation, seed) for seed in range(trial_count)), strict=True
    )
    genuine, impostor = stack_records(genuine), stack_records(impostor)
    return [
        " / ".join(assess_rates(impostor)),
        " / ".join(assess_recall(genuine, impostor)),
        assess_probabilities(genuine, impostor),
        format_cell("changed" if any(is_changed) else "same", not any(is_changed)),
    ]


def run_benchmark(arguments):
    """Print the table, and return the number of figures that miss their target."""
    print_row(
        *("Site", "Features", "Trained on", "Situation", "Rate at 1 / 5 / 20%"),
        *("Share of the best recall", "Probability error", "Stored twice"),
    )
    print_row(*["---"] * 8)
    miss_count = 0
    for name in arguments.sites:
        models = [(site, each) for each in FILE_SUFFIXES for site in (name, FOREIGN_SITES[name])]
        for training_site, features in [*models, (None, "pretrained")]:
            model = load_model(training_site, features, arguments)
            site = embed_site(model, training_site, name, features, arguments)
            with tempfile.TemporaryDirectory() as directory:
                gallery = rk.Gallery.create(directory, model)
                for situation in SITUATIONS:
                    if name == "market" or not situation.needs_multiple_shots:
                        cells = assess_situation(gallery, site, situation, arguments.trials)
                        print_row(name, features, training_site or "none", situation.name, *cells)
                        miss_count += "".join(cells).count("**") // 2
    return miss_count


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--features-directory",
        type=Path,
        help="read SITE.npz (default descriptors) and SITE-intel.npz (intel-0277) from `extract`",
    )
    parser.add_argument("--cache-directory", type=Path, help="keep models and embeddings here")
    parser.add_argument("--sites", nargs="+", choices=SITES, default=SITES)
    parser.add_argument("--trials", type=int, default=6)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        arguments.cache_directory = arguments.cache_directory or Path(directory)
        miss_count = run_benchmark(arguments)
    sys.exit(f"{miss_count} figures miss their target" if miss_count else 0)


if __name__ == "__main__":
    main()
