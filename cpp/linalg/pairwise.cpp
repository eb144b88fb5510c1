#include "linalg/pairwise.hpp"

#include <algorithm>

#include "linalg/product.hpp"
#include "simd/dispatch.hpp"

namespace reidkit {
namespace {

constexpr Size kMaxDirectRows = 8;  // up to here, packing costs more than it saves

template <class T>
void mirror_lower_triangle(View<T> out, Executor& executor) {
  constexpr Size tile = 32;
  const Size n = out.rows();
  executor.run(ceil_div(n, tile), kStreamCost * n * n, [&](Size task) {
    const Size first = task * tile, last = std::min(n, first + tile);
    for (Size start = first; start < n; start += tile) {
      for (Size i = first; i < last; ++i) {
        for (Size j = std::max(start, i + 1); j < std::min(n, start + tile); ++j) {
          out(i, j) = out(j, i);
        }
      }
    }
  });
}

template <class T>
std::vector<T> compute_distances_to_point(const std::vector<T>& point, ConstView<T> x,
                                          Executor& executor) {
  const auto distance = simd::get_typed_routines<T>().squared_distance;
  std::vector<T> result(x.rows());
  executor.run_row_blocks(x.rows(), kStreamCost * x.cols(), [&](Size first, Size last) {
    for (Size i = first; i < last; ++i) result[i] = distance(get_row(x, i), point.data(), x.cols());
  });
  return result;
}

// |x - y|^2 = |x|^2 + |y|^2 - 2 x.y, recomputed directly where cancellation is severe.
template <class T>
void compute_distances_by_product(ConstView<T> x, ConstView<T> y, View<T> out, Executor& executor) {
  constexpr T cancellation = sizeof(T) == 4 ? 1e-3 : 1e-6;
  const auto& simd = simd::get_typed_routines<T>();
  const bool symmetric = is_same_view(x, y);
  const std::vector<T> centre = estimate_centre(y);
  compute_products(x, y, centre.data(), out, executor);
  const auto compute_squared_norms = [&](ConstView<T> rows) {
    if (!symmetric) return compute_distances_to_point(centre, rows, executor);
    const auto diagonal = out.diagonal();
    return std::vector<T>(diagonal.begin(), diagonal.end());
  };
  const std::vector<T> x_norms = compute_squared_norms(x), y_norms = compute_squared_norms(y);
  executor.run_row_blocks(x.rows(), kStreamCost * y.rows(), [&](Size first, Size last) {
    for (Size i = first; i < last; ++i) {
      T* row = get_row(out, i);
      const Size count = symmetric ? i : y.rows();
      if (symmetric) row[i] = 0;
      if (!simd.finish_distances(row, x_norms[i], y_norms.data(), count, cancellation)) continue;
      for (Size j = 0; j < count; ++j) {
        if (row[j] < 0) row[j] = simd.squared_distance(get_row(x, i), get_row(y, j), x.cols());
      }
      executor.check_cancellation();
    }
  });
}

template <class T>
void compute_directly(double (*measure)(const T*, const T*, Size), ConstView<T> x, ConstView<T> y,
                      View<T> out, Executor& executor) {
  const bool symmetric = is_same_view(x, y);
  const Size block = 1 + (Size{1} << 18) / (x.cols() * sizeof(T));  // rows of y kept in cache
  const double operations = kStreamCost * x.rows() * y.rows() * x.cols();
  executor.run(ceil_div(y.rows(), block), operations, [&](Size task) {
    const Size first = task * block, last = std::min(y.rows(), first + block);
    for (Size i = symmetric ? first : 0; i < x.rows(); ++i) {
      for (Size j = first; j < last; ++j)
        out(i, j) = measure(get_row(x, i), get_row(y, j), x.cols());
      executor.check_cancellation();
    }
  });
}

}  // namespace

bool uses_blas(Measure measure, Size x_row_count, Size y_row_count) {
  return (measure == Measure::kProduct || measure == Measure::kSquaredDistance) &&
         std::min(x_row_count, y_row_count) > kMaxDirectRows;
}

template <class T>
void compute_pairwise(Measure measure, ConstView<T> x, ConstView<T> y, View<T> out,
                      Executor& executor) {
  require(x.cols() == y.cols(), "x and y must have the same number of columns");
  if (out.size() == 0 || x.cols() == 0) {
    out.setZero();
    return;
  }
  const auto& simd = simd::get_typed_routines<T>();
  if (measure == Measure::kManhattan) {
    compute_directly(simd.manhattan, x, y, out, executor);
  } else if (measure == Measure::kChiSquared) {
    compute_directly(simd.chi_squared, x, y, out, executor);
  } else if (!uses_blas(measure, x.rows(), y.rows())) {
    compute_directly(measure == Measure::kProduct ? simd.dot : simd.squared_distance, x, y, out,
                     executor);
  } else if (measure == Measure::kProduct) {
    compute_products<T>(x, y, nullptr, out, executor);
  } else {
    compute_distances_by_product(x, y, out, executor);
  }
  if (is_same_view(x, y)) mirror_lower_triangle(out, executor);
}

template <class T>
std::vector<T> estimate_centre(ConstView<T> x) {
  // The median of three means of evenly spaced rows, which is robust to one outlier.
  const Size rows_per_mean = std::min<Size>(x.rows() / 3, 12);
  std::vector<T> centre(x.cols());
  if (rows_per_mean == 0) return centre;
  Matrix<T> means = Matrix<T>::Zero(3, x.cols());
  for (Size i = 0; i < 3 * rows_per_mean; ++i) {
    means.row(i % 3) += x.row(i * x.rows() / (3 * rows_per_mean)) * (T(1) / rows_per_mean);
  }
  const auto a = means.row(0), b = means.row(1), c = means.row(2);
  Eigen::Map<Matrix<T>>(centre.data(), 1, x.cols()) =
      a.cwiseMin(b).cwiseMax(a.cwiseMax(b).cwiseMin(c));
  return centre;
}

template <class T>
Size find_nonfinite_row(ConstView<T> x, Executor& executor) {
  const auto all_finite = simd::get_typed_routines<T>().all_finite;
  std::vector<char> finite(x.rows());
  executor.run_row_blocks(x.rows(), kStreamCost / 2 * x.cols(), [&](Size first, Size last) {
    for (Size i = first; i < last; ++i) finite[i] = all_finite(get_row(x, i), x.cols());
  });
  const auto position = std::find(finite.begin(), finite.end(), 0);
  return position == finite.end() ? -1 : position - finite.begin();
}

template void compute_pairwise(Measure, ConstView<float>, ConstView<float>, View<float>, Executor&);
template void compute_pairwise(Measure, ConstView<double>, ConstView<double>, View<double>,
                               Executor&);
template std::vector<float> estimate_centre(ConstView<float>);
template std::vector<double> estimate_centre(ConstView<double>);
template Size find_nonfinite_row(ConstView<float>, Executor&);
template Size find_nonfinite_row(ConstView<double>, Executor&);

}  // namespace reidkit
