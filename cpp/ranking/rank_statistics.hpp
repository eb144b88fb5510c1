// The ranks of each query's true matches, computed by counting instead of sorting the row.
#pragma once

#include "linalg/matrix.hpp"
#include "parallel.hpp"

namespace reidkit {

// A gallery row with a query's id and camera is excluded from that query's ranking.
struct Identities {
  IndexVector ids;
  IndexVector cameras;
};

// Fills one row of `out` per query: the rank of the first true match (from 1, or 0 if there is
// none), the average precision, and the inverse negative penalty. Impostors rank first in ties.
template <class T>
void compute_rank_statistics(ConstView<T> distances, Identities queries, Identities gallery,
                             View<double> out, Executor& executor);

}  // namespace reidkit
