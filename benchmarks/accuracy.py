"""The studies behind docs/results.md: python -m benchmarks.accuracy STUDY

They read REIDKIT_TEST_DATA and, for Market-1501, REIDKIT_MARKET.
"""

import os
import sys
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA

import reidkit as rk
from reidkit.descriptors.names import make_descriptors

ARCHIVE_NAMES = {"viper": "VIPeR.zip", "grid": "underground_reid.zip"}


def print_row(*cells):
    texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|")


@cache
def load_public_dataset(name):
    """Return the data set, with its descriptors, and the path of its split file."""
    directory = Path(os.environ["REIDKIT_TEST_DATA"], "data")
    data = rk.extract_features(rk.load_dataset(directory / ARCHIVE_NAMES[name]))
    return data, directory / f"splits/{name}.json"


def load_market_subset(identity_count, images_per_camera, cameras):
    """Return a subset of Market-1501's test identities, with images from each of `cameras`."""
    data, rng = rk.load_dataset(os.environ["REIDKIT_MARKET"]), np.random.default_rng(0)
    data = data[data.roles == "gallery"]
    camera_masks = [data.cameras == camera for camera in cameras]
    indices_by_identity = [
        [np.flatnonzero((data.ids == identity) & mask) for mask in camera_masks]
        for identity in data.identities
    ]
    eligible = [
        indices_by_camera
        for indices_by_camera in indices_by_identity
        if min(map(len, indices_by_camera)) >= min(images_per_camera, 2)
    ][:identity_count]
    sample_indices = np.concatenate(
        [
            rng.permutation(indices)[:images_per_camera]
            for indices_by_camera in eligible
            for indices in indices_by_camera
        ]
    )
    return rk.extract_features(replace(data[sample_indices], roles=None, layout="subset"))


def run_ablation():
    """Print rank-1 as each component of the default model is added."""

    def make_single_part_learner(n_features):
        return rk.FusedKFDA(parts=np.zeros(n_features, int))

    configurations = {
        "KFDA(), GOG": ("gog", rk.KFDA()),
        "mirror invariance and centring by camera": ("gog", make_single_part_learner(27622)),
        "LOMO and ELF6": ("auto", make_single_part_learner(57366)),
        "strips (the default)": ("auto", "auto"),
    }
    for label, arguments in configurations.items():
        model = rk.ReIdentifier(*arguments)
        rerank = "one-to-one" if arguments[1] == "auto" else None
        results = [
            rk.run_protocol(data, model, splits=splits, rerank=rerank).summary()
            for data, splits in map(load_public_dataset, ARCHIVE_NAMES)
        ]
        print_row(label, *(summary["rank1"] for summary in results))
    print_row("one-to-one re-ranking", *(summary["reranked"]["rank1"] for summary in results))


def run_camera_setup_study():
    """Compare the default with the paper's KFDA, on camera setups unlike VIPeR's and GRID's."""

    def compare_models(label, data, train_size=None):
        train_size = train_size or len(data.identities) // 2
        models = rk.ReIdentifier("gog", "kfda"), rk.ReIdentifier()
        results = [
            100 * rk.run_protocol(data, model, 2, train_size=train_size).cmc[0] for model in models
        ]
        print_row(label, train_size, *results)

    three_cameras = load_market_subset(160, 4, "135")
    compare_models("Two cameras, one image in each", load_market_subset(400, 1, "13"))
    compare_models("Three cameras, up to four images in each", three_cameras)
    compare_models("The same, with the cameras unknown", replace(three_cameras, cameras=None))
    compare_models("One camera, up to three images", load_market_subset(300, 3, "2"))
    compare_models("30 training people", load_market_subset(200, 2, "26"), train_size=30)


def _split_features(data, features):
    """Return [training set, test set], each as (X, ids, cameras)."""
    is_train = np.isin(data.ids, data.identities[::2])
    descriptor = make_descriptors(features)[0]
    raw_features = rk.extract_features(data, features).features
    X = descriptor.fit(raw_features[is_train]).transform(raw_features)
    return [(X[mask], data.ids[mask], data.cameras[mask]) for mask in (is_train, ~is_train)]


def _make_random_splits(load, split_count):
    X, y = load(return_X_y=True)
    orders = (np.random.default_rng(seed).permutation(len(X)) for seed in range(split_count))
    return [
        [(X[indices], y[indices], None) for indices in np.array_split(order, 2)] for order in orders
    ]


def run_kfda_defaults_study():
    """Compare KFDA() with the best of 60 fixed configurations, selected on the test set."""
    market = _split_features(load_market_subset(300, 6, "135"), "gog")
    tasks = {
        "VIPeR, GOG": [_split_features(load_public_dataset("viper")[0], "gog")],
        "VIPeR, LOMO": [_split_features(load_public_dataset("viper")[0], "lomo-plain")],
        f"Market-1501, {len(market[0][0]):,} training images, GOG": [market],
        "The same, 32 principal components": [_reduce_by_pca(market, 32)],
        "Digits": _make_random_splits(load_digits, 2),
        "Wine": _make_random_splits(load_wine, 10),
    }
    regularizers = [(1e-7, 0), (0, 1e-5), (0, 1e-3), (0, 1e-2), (0, 1e-1)]
    grid = product((0.5, 1, 3), regularizers, (None, 60), (False, True))
    fixed_learners = [
        rk.KFDA("rbf", width, *regularizer, *rest) for width, regularizer, *rest in grid
    ]
    for name, splits in tasks.items():
        euclidean_score, default_score, *fixed_scores = (
            100 * np.mean([learner.fit(*train).score(*test) for train, test in splits])
            for learner in [rk.Euclidean(), rk.KFDA(), *fixed_learners]
        )
        print_row(name, euclidean_score, default_score, max(fixed_scores))


def _reduce_by_pca(task, n_components):
    pca = PCA(n_components, random_state=0).fit(task[0][0])
    return [(pca.transform(X), *labels) for X, *labels in task]


def run_calibration_study():
    """Print the false-accept rates on test identities, and the estimated and actual rank-1."""
    datasets = {name: load_public_dataset(name)[0] for name in ARCHIVE_NAMES} | {
        "market": load_market_subset(400, 1, "13")
    }
    for name, data in datasets.items():
        data, results = data[~data.distractors], []
        for split in rk.make_splits(data, trials=3, gallery="all"):
            model, test = rk.train(data[split.train]), data[split.query]
            queries, gallery = (test[test.cameras == camera] for camera in np.unique(test.cameras))
            D = model.pairwise_distances(
                queries.features,
                gallery.features[np.argsort(gallery.ids)][np.argsort(np.argsort(queries.ids))],
                query_cameras=queries.cameras,
                gallery_cameras=gallery.cameras,
            )
            impostor_distances = D[~np.eye(len(D), dtype=bool)].reshape(len(D), -1)
            pair_rates = [
                np.mean(impostor_distances <= model.threshold(rate)) / rate
                for rate in (0.01, 0.001)
            ]
            search_rate = (
                np.mean(impostor_distances.min(axis=1) <= model.threshold(0.1, len(D) - 1)) / 0.1
            )
            farther_fractions = (impostor_distances > D.diagonal()[:, None]).mean(axis=1)
            rank1 = np.mean(farther_fractions ** (model.estimated_gallery_size_ - 1))
            results.append([*pair_rates, search_rate, 100 * model.estimated_rank1_, 100 * rank1])
        print_row(name, *np.mean(results, axis=0).tolist(), model.estimated_gallery_size_)


STUDIES = {
    "ingredients": run_ablation,
    "other_settings": run_camera_setup_study,
    "kfda_defaults": run_kfda_defaults_study,
    "calibration": run_calibration_study,
}

if __name__ == "__main__":
    STUDIES[sys.argv[1]]()
