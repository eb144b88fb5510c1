// The within-class and between-class scatter of a kernel matrix.
#pragma once

#include <vector>

#include "linalg/matrix.hpp"
#include "parallel.hpp"

namespace reidkit {

// An orthonormal change of basis among n samples of c classes. The first n - c new coordinates
// are contrasts within one class; the last c are the class sums, each over sqrt(class size).
class ClassBasis {
 public:
  // The labels are 0 to c - 1, each in use.
  explicit ClassBasis(IndexVector labels);

  Size sample_count() const { return Size(order_.size()); }
  Size class_count() const { return Size(starts_.size()) - 1; }
  Size contrast_count() const { return sample_count() - class_count(); }
  Size get_class_size(Size c) const { return starts_[c + 1] - starts_[c]; }
  Size get_sample_index(Size c, Size i) const { return order_[starts_[c] + i]; }
  Size get_first_contrast(Size c) const { return starts_[c] - c; }

  // Transforms a matrix with one row per sample to this basis.
  template <class T>
  void rotate(ConstView<T> rows, View<double> out, Executor& executor) const;

  // The inverse of `rotate`.
  void restore(const Matrix<double>& rotated, View<double> out) const;

 private:
  std::vector<Size> order_, starts_;
};

// For K with one row per sample: `within` is Q = K^T (I - Z) K, and `between` holds the weighted,
// centred class means B^T, so that P = K^T (Z - 11^T / n) K = B B^T.
template <class T>
void compute_scatter(ConstView<T> kernel, const ClassBasis& basis, View<double> between,
                     View<double> within, Executor& executor);

}  // namespace reidkit
