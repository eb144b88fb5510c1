"""Resumable execution of the papers' experiments on the available data sets."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

import reidkit
from reidkit._utils.atomic import write_atomically
from reidkit._utils.progress import iter_with_progress, log_notice
from reidkit.datasets.dataset import Dataset
from reidkit.datasets.files import get_file_signature
from reidkit.datasets.loading import load_dataset
from reidkit.datasets.splits import read_splits
from reidkit.descriptors.feature_sets import extract_features
from reidkit.descriptors.names import parse_descriptor_names
from reidkit.evaluation.papers.tables import Run, Table, get_tables
from reidkit.evaluation.protocol import run_protocol
from reidkit.models.registry import make_learner
from reidkit.models.reidentifier import ReIdentifier

PAPERS = ("MFML", "NLML")
_DIMENSIONS = (1, 2, 5, 10, 15, 20, 30, 40, 50, 75, 100, 124)
_MAX_CMC_RANK = 50

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Reproduction:
    """The result of `reproduce`.

    Attributes
    ----------
    tables : list of dict
        One JSON-serializable dict per table. Each of its "rows" has a "label", the "published"
        scores by rank, and the measured scores under "ours" (None if the method was not run).
    datasets : list of Dataset
        The data sets, indexed by each table's "dataset".
    """

    tables: list[dict[str, Any]]
    datasets: list[Dataset]


def _find_split_file(
    path: StrPath, data: Dataset, split_files: Sequence[StrPath]
) -> StrPath | None:
    """Find `<layout>.json` in `split_files`, or else in the `splits` directory next to `path`."""
    name = f"{data.layout.lower()}.json"
    default_path = Path(path).parent / "splits" / name
    matching_files = (file for file in split_files if Path(file).name.lower() == name)
    return next(matching_files, default_path if default_path.is_file() else None)


class _ExperimentRunner:
    def __init__(
        self, data: Dataset, protocol_options: dict[str, Any], cache_directory: Path | None
    ) -> None:
        self.data, self.protocol_options = data, protocol_options
        self.cache_directory = cache_directory
        self._extract_features = lru_cache(1)(lambda names: extract_features(data, names))
        self._results: dict[Run, dict[str, Any]] = {}
        paths = [] if data.paths is None else data.paths.tolist()
        signatures = [(path, get_file_signature(path)) for path in paths]
        feature_sample = (
            b"" if data.features is None else data.features[:: len(data) // 16 + 1].tobytes()
        )
        self._input_hash = hashlib.sha256(
            repr((reidkit.__version__, signatures, data.ids.tolist(), protocol_options)).encode()
            + feature_sample
        )

    def can_run(self, run: Run) -> bool:
        if run.train_size is not None and run.train_size > len(self.data.identities) // 2:
            return False
        if self.data.features is None:
            return True
        stored_descriptors = (self.data.descriptors or "").split(",")
        return set(parse_descriptor_names(run.features)) <= set(stored_descriptors)

    def get_result(self, run: Run) -> dict[str, Any]:
        """Return the scores of `run` from memory or the cache, evaluating it on a cache miss."""
        if run not in self._results:
            key = hashlib.sha256(self._input_hash.digest() + repr(run).encode()).hexdigest()[:24]
            cache_path = self.cache_directory and self.cache_directory / f"{key}.json"
            if cache_path and cache_path.exists():
                serialized = cache_path.read_text()
            else:
                serialized = json.dumps(self._evaluate(run))
                if cache_path:
                    with write_atomically(cache_path, overwrite=True) as temporary_path:
                        temporary_path.write_text(serialized)
            self._results[run] = json.loads(serialized)
        return self._results[run]

    def _evaluate(self, run: Run) -> dict[str, Any]:
        learner: Any = run.method
        if run.settings:
            seed = self.protocol_options["random_state"]
            learner = make_learner(run.method).set_params(random_state=seed, **dict(run.settings))
        trials = run_protocol(
            self._extract_features(run.features),
            ReIdentifier(learner=learner, random_state=self.protocol_options["random_state"]),
            train_size=run.train_size,
            dimensions=_DIMENSIONS if run.method.endswith("mfml") else (),
            **self.protocol_options,
        )
        summary = trials.summary()
        log_notice(
            f"{self.data.layout}, {run.features}, {run.method}: rank-1 {summary['rank1']:.2f}"
        )
        dimensions = set.intersection(*(set(trial.rank1_by_dimension) for trial in trials))
        return summary | {
            "cmc": (100 * trials.cmc[:_MAX_CMC_RANK]).tolist(),
            "test_seconds": float(np.mean([trial.test_seconds for trial in trials])),
            "dimensions": [
                [size, 100 * float(np.mean([trial.rank1_by_dimension[size] for trial in trials]))]
                for size in sorted(dimensions)
            ],
            "examples": trials[0].sampled_queries if run.method in ("np-mfml", "nlml") else [],
        }


def _run_table(table: Table, runner: _ExperimentRunner, dataset_index: int) -> dict[str, Any]:
    rows = [
        {
            **asdict(row),
            "ours": runner.get_result(row.run) if row.run and runner.can_run(row.run) else None,
        }
        for row in iter_with_progress(table.rows, table.title)
    ]
    splits = "given" if runner.protocol_options["splits"] else "the data set's own, or random"
    return {**vars(table), "rows": rows, "dataset": dataset_index, "splits": splits}


def reproduce(
    paths: Sequence[StrPath],
    *,
    splits: Sequence[StrPath] = (),
    papers: Sequence[str] = PAPERS,
    trials: int | None = None,
    cache: StrPath | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Reproduction:
    """Run the papers' experiments and tabulate the measured and the published scores.

    Parameters
    ----------
    paths : sequence of str or path-like
        The data sets, in any form that `load_dataset` accepts. One that neither paper uses is
        evaluated with the MFML paper's main methods.
    splits : sequence of str or path-like, default=()
        Split files, each named after its data set (`viper.json`). For a data set without one, the
        directory `splits` in its parent directory is searched. If that has none either, the
        splits are those of `make_splits`.
    papers : sequence of {"MFML", "NLML"}, default=("MFML", "NLML")
        The papers to reproduce, case-insensitive.
    trials : int, default=None
        Number of trials per experiment. None means 10, or all those in the split file.
    cache : str or path-like, default=None
        Directory that stores each finished evaluation, so that a later call resumes.
    random_state : int, default=0
        Seed for the splits and the learners.
    n_jobs : int, default=None
        Number of threads. None uses all cores available to the process.

    Returns
    -------
    reproduction : Reproduction
        The JSON-serializable `tables` and their `datasets`, for `report.write_reproduction`.
    """
    papers = [paper.upper() for paper in papers]
    if unknown_papers := set(papers) - set(PAPERS):
        raise ValueError(
            f"papers must contain only {' or '.join(PAPERS)}, got {unknown_papers.pop()!r}"
        )
    datasets = [load_dataset(path) for path in paths]
    split_paths = [
        _find_split_file(path, data, splits) for path, data in zip(paths, datasets, strict=True)
    ]
    if unused_files := [file for file in splits if file not in split_paths]:
        expected = ", ".join(f"{data.layout.lower()}.json" for data in datasets)
        raise ValueError(
            f"the split file {unused_files[0]} matches no data set; expected {expected}"
        )
    train_ids_per_dataset = [file and read_splits(file) for file in split_paths]
    if cache is not None:
        Path(cache).mkdir(exist_ok=True)

    tables = []
    for dataset_index, data in enumerate(datasets):
        log_notice(f"{data.layout}: splits from {split_paths[dataset_index] or 'no file'}")
        protocol_options = {
            "splits": train_ids_per_dataset[dataset_index],
            "trials": trials,
            "random_state": random_state,
            "n_jobs": n_jobs,
        }
        runner = _ExperimentRunner(data, protocol_options, None if cache is None else Path(cache))
        requested_tables = [table for table in get_tables(data.layout) if table.paper in papers]
        tables += [_run_table(table, runner, dataset_index) for table in requested_tables]
    tables = [table for table in tables if any(row["ours"] for row in table["rows"])]
    if not tables:
        raise ValueError(
            f"no experiment of papers={papers} can be run on the data sets {list(map(str, paths))}"
        )
    return Reproduction(sorted(tables, key=lambda table: table["paper"]), datasets)
