"""The compiled core. Matrices stay float32 if all are; anything else is computed in float64."""

from collections.abc import Sequence
from enum import Enum

from numpy import ndarray
from scipy.sparse import csr_array

class Measure(Enum):
    PRODUCT = 0
    SQUARED_DISTANCE = 1
    MANHATTAN = 2
    CHI_SQUARED = 3

def vector_paths() -> list[str]: ...
def vector_path() -> str: ...
def set_vector_path(name: str, /) -> None: ...
def pairwise(measure: Measure, x: ndarray, y: ndarray, thread_count: int, /) -> ndarray: ...
def exponential_kernels(
    distances: ndarray, gammas: Sequence[float], thread_count: int, /
) -> ndarray: ...
def polynomial_kernel(
    products: ndarray, gamma: float, offset: float, degree: int, thread_count: int, /
) -> ndarray: ...
def first_nonfinite_row(x: ndarray, thread_count: int, /) -> int: ...
def scatter(kernel: ndarray, labels: ndarray, thread_count: int, /) -> tuple[ndarray, ndarray]:
    """B^T (one row per class, with P = B B^T) and Q."""

def held_out_embeddings(
    kernel: ndarray, labels: ndarray, class_folds: ndarray, reg: float, thread_count: int, /
) -> ndarray: ...
def cholesky(stacked: ndarray, thread_count: int, /) -> bool:
    """Overwrite [S; R] with [L; R L^-T]. False if S is not positive definite."""

def rank_statistics(
    distances: ndarray,
    query_ids: ndarray,
    query_cameras: ndarray,
    gallery_ids: ndarray,
    gallery_cameras: ndarray,
    thread_count: int,
    /,
) -> ndarray:
    """One row per query: first true rank (0 if unmatched), AP and INP."""

def sparse_distances(x: ndarray, pairs: csr_array, thread_count: int, /) -> ndarray: ...
def add_jaccard(
    out: ndarray, a: csr_array, b: csr_array, weight: float, thread_count: int, /
) -> None: ...

class ChecksumError(ValueError): ...

def count_code_words(dimension: int, /) -> int: ...
def encode_rows(embeddings: ndarray, thread_count: int, /) -> ndarray:
    """The uint32 code row of each float32 embedding; see cpp/ranking/stored_rows.hpp."""

def compute_checksums(words: ndarray, thread_count: int, /) -> ndarray: ...
def search_stored_rows(
    queries: ndarray,
    vectors: ndarray,
    codes: ndarray,
    row_indices: ndarray,
    k: int,
    thread_count: int,
    /,
) -> tuple[ndarray, ndarray]:
    """The distances of the k nearest of `row_indices`, and their positions in `row_indices`."""

class Index32:
    def __init__(self, gallery: ndarray, quantize: bool, thread_count: int, /) -> None: ...
    def search(self, queries: ndarray, k: int, thread_count: int, /) -> tuple[ndarray, ndarray]: ...

class Index64:
    def __init__(self, gallery: ndarray, quantize: bool, thread_count: int, /) -> None: ...
    def search(self, queries: ndarray, k: int, thread_count: int, /) -> tuple[ndarray, ndarray]: ...
