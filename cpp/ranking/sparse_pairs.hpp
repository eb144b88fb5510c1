// The two inner loops of k-reciprocal re-ranking.
#pragma once

#include "linalg/matrix.hpp"
#include "parallel.hpp"

namespace reidkit {

// The sparsity pattern of a CSR matrix.
struct Pattern {
  IndexVector starts;
  IndexVector columns;
  Size rows() const { return starts.size() - 1; }
};

struct Sparse {
  Pattern pattern;
  const double* values;
};

// The squared distance between rows i and j of x, for each entry (i, j) of the pattern.
template <class T>
void compute_sparse_distances(ConstView<T> x, Pattern pattern, double* out, Executor& executor);

// Adds weight * (1 - s / (2 - s)) to out(i, j), where s = sum over k of min(a(i, k), b(k, j)).
// That is the Jaccard distance if the rows of a and the columns of b each sum to 1.
template <class T>
void add_jaccard(Sparse a, Sparse b, double weight, View<T> out, Executor& executor);

}  // namespace reidkit
