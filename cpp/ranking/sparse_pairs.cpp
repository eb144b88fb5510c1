#include "ranking/sparse_pairs.hpp"

#include <algorithm>

#include "simd/dispatch.hpp"

namespace reidkit {
namespace {

void validate_pattern(Pattern p, Size rows, Size columns) {
  require(p.rows() == rows && rows >= 0 && p.starts[0] == 0 && p.starts[rows] == p.columns.size() &&
              std::is_sorted(p.starts.begin(), p.starts.end()) &&
              (p.columns.array() >= 0 && p.columns.array() < columns).all(),
          "the sparse matrix is malformed or has the wrong shape");
}

}  // namespace

template <class T>
void compute_sparse_distances(ConstView<T> x, Pattern pattern, double* out, Executor& executor) {
  validate_pattern(pattern, x.rows(), x.rows());
  const auto distance = simd::get_typed_routines<T>().squared_distance;
  const double operations_per_row =
      kStreamCost * x.cols() * pattern.columns.size() / (x.rows() + 1);
  executor.run_row_blocks(x.rows(), operations_per_row, [&](Size first, Size last) {
    for (Size i = first; i < last; ++i) {
      for (Size e = pattern.starts[i]; e < pattern.starts[i + 1]; ++e) {
        out[e] = distance(get_row(x, i), get_row(x, pattern.columns[e]), x.cols());
      }
    }
  });
}

template <class T>
void add_jaccard(Sparse a, Sparse b, double weight, View<T> out, Executor& executor) {
  validate_pattern(a.pattern, out.rows(), b.pattern.rows());
  validate_pattern(b.pattern, b.pattern.rows(), out.cols());
  executor.run_row_blocks(out.rows(), 2 * kStreamCost * out.cols(), [&](Size first, Size last) {
    Eigen::Array<T, 1, Eigen::Dynamic> intersection(out.cols());
    for (Size i = first; i < last; ++i) {
      intersection.setZero();
      for (Size e = a.pattern.starts[i]; e < a.pattern.starts[i + 1]; ++e) {
        const Size k = a.pattern.columns[e];
        for (Size f = b.pattern.starts[k]; f < b.pattern.starts[k + 1]; ++f) {
          intersection[b.pattern.columns[f]] += std::min(a.values[e], b.values[f]);
        }
      }
      out.row(i).array() += T(weight) * (1 - intersection / (2 - intersection)).max(T(0));
    }
  });
}

template void compute_sparse_distances(ConstView<float>, Pattern, double*, Executor&);
template void compute_sparse_distances(ConstView<double>, Pattern, double*, Executor&);
template void add_jaccard(Sparse, Sparse, double, View<float>, Executor&);
template void add_jaccard(Sparse, Sparse, double, View<double>, Executor&);

}  // namespace reidkit
