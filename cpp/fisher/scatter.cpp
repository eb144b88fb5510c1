#include "fisher/scatter.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "linalg/pairwise.hpp"

namespace reidkit {

ClassBasis::ClassBasis(IndexVector labels) : order_(labels.size()) {
  const Size n = labels.size();
  require(n > 0 && labels.minCoeff() >= 0 && labels.maxCoeff() < n,
          "labels must be non-empty and in [0, number of samples)");
  starts_.assign(labels.maxCoeff() + 2, 0);
  for (Size i = 0; i < n; ++i) ++starts_[labels[i] + 1];
  require(std::count(starts_.begin(), starts_.end(), 0) == 1,
          "labels must be consecutive integers from 0");
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  std::vector<Size> next = starts_;
  for (Size i = 0; i < n; ++i) order_[next[labels[i]]++] = i;
}

template <class T>
void ClassBasis::rotate(ConstView<T> rows, View<double> out, Executor& executor) const {
  require(rows.rows() == sample_count(), "labels must have one entry per row");
  executor.run(class_count(), kStreamCost * rows.size(), [&](Size c) {
    // Helmert's contrasts: each sample against the mean of those before it.
    auto total = out.row(contrast_count() + c);
    total = rows.row(get_sample_index(c, 0)).template cast<double>();
    for (Size i = 1; i < get_class_size(c); ++i) {
      const auto row = rows.row(get_sample_index(c, i)).template cast<double>();
      out.row(get_first_contrast(c) + i - 1) =
          (total - double(i) * row) * std::pow(i * (i + 1.), -0.5);
      total += row;
    }
    total *= std::pow(get_class_size(c), -0.5);
  });
}

void ClassBasis::restore(const Matrix<double>& rotated, View<double> out) const {
  for (Size c = 0; c < class_count(); ++c) {
    auto running_sum = out.row(get_sample_index(c, 0));
    running_sum = rotated.row(contrast_count() + c) * std::pow(get_class_size(c), -0.5);
    for (Size i = get_class_size(c) - 1; i > 0; --i) {
      const auto contrast =
          rotated.row(get_first_contrast(c) + i - 1) * std::pow(i * (i + 1.), -0.5);
      out.row(get_sample_index(c, i)) = running_sum - double(i) * contrast;
      running_sum += contrast;
    }
  }
}

template <class T>
void compute_scatter(ConstView<T> kernel, const ClassBasis& basis, View<double> between,
                     View<double> within, Executor& executor) {
  Matrix<double> rotated(kernel.rows(), kernel.cols());
  basis.rotate(kernel, make_view(&rotated), executor);

  Eigen::VectorXd class_weights(basis.class_count());
  for (Size c = 0; c < basis.class_count(); ++c)
    class_weights[c] = std::sqrt(basis.get_class_size(c));
  class_weights.normalize();
  between = rotated.bottomRows(basis.class_count());
  const Eigen::RowVectorXd overall_mean = class_weights.transpose() * between;
  between.noalias() -= class_weights * overall_mean;

  const Matrix<double> contrasts = rotated.topRows(basis.contrast_count()).transpose();
  compute_pairwise(Measure::kProduct, make_view(contrasts), make_view(contrasts), within, executor);
}

template void ClassBasis::rotate(ConstView<float>, View<double>, Executor&) const;
template void ClassBasis::rotate(ConstView<double>, View<double>, Executor&) const;
template void compute_scatter(ConstView<float>, const ClassBasis&, View<double>, View<double>,
                              Executor&);
template void compute_scatter(ConstView<double>, const ClassBasis&, View<double>, View<double>,
                              Executor&);

}  // namespace reidkit
