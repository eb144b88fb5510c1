"""Accuracy without identities, as fewer people cross cameras.

    python -m benchmarks.adaptation_accuracy DATA FEATURES [SPLITS]

DATA may be a feature file. Each row keeps all cameras for a share of the training identities, and
one camera for each of the others.
"""

import sys

import numpy as np

import reidkit as rk
from benchmarks.accuracy import print_row
from reidkit.datasets.samples import as_samples
from reidkit.datasets.tracks import encode_tracks


def restrict_crossings(data, split, share, rng):
    """Return the training indices that remain if only `share` of the identities cross cameras."""
    indices = rng.permutation(split.train)
    _, first_indices, ids = np.unique(data.ids[indices], return_index=True, return_inverse=True)
    cameras, is_crossing = data.cameras[indices], rng.random(len(first_indices)) < share
    return indices[is_crossing[ids] | (cameras == cameras[first_indices][ids])]


def score_split(data, split, train_indices, method):
    """Return rank-1 and the number of links. Each identity in each camera is one track."""
    train = data[train_indices]
    model = rk.ReIdentifier(data.descriptors, method)
    model.fit(train.features, cameras=train.cameras, tracks=encode_tracks(train.ids, train.cameras))
    samples, sides = as_samples(data.features), (split.query, split.gallery)
    scores = rk.evaluate_embeddings(
        *(model.embed(samples[indices], data.cameras[indices]) for indices in sides),
        *(data.ids[indices] for indices in sides),
        *(data.cameras[indices] for indices in sides),
    )
    return 100 * scores.cmc[0], model.choices_.get("links", 0)


def run_study(data, splits=None, shares=(1, 1 / 3, 0)):
    splits, rng = rk.make_splits(data, splits=splits), np.random.default_rng(0)
    rank1 = np.mean([score_split(data, split, split.train, "cosine")[0] for split in splits])
    print_row("no training", rank1, 0)
    for share in shares:
        results = [
            score_split(data, split, restrict_crossings(data, split, share, rng), "auto")
            for split in splits
        ]
        print_row(f"{share:.0%} cross cameras", *np.mean(results, axis=0).tolist())


if __name__ == "__main__":
    run_study(rk.extract_features(rk.load_dataset(sys.argv[1]), sys.argv[2]), *sys.argv[3:])
