// In the class basis, the kernel's rows split into contrasts G^T and class sums B^T. By Woodbury,
// reg (G G^T + reg I)^-1 = I - G (G^T G + reg I)^-1 G^T, so one Cholesky factorisation of
//
//   [ G^T G + reg I   G^T B ]
//   [ B^T G           B^T B ]
//
// whitens B, and forward substitution of a sample's row k^T [G B] gives its embedding in the last
// columns. Each fold's matrix is a low-rank downdate of the full matrix by the held-out samples.
#include "fisher/fisher_folds.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "linalg/cholesky.hpp"
#include "linalg/pairwise.hpp"
#include "linalg/product.hpp"

namespace reidkit {
namespace {

// Indices into the class basis (training contrasts, training sums, held-out rows), and samples.
struct Fold {
  std::vector<Size> rows, held_out_samples;
  std::vector<double> sqrt_class_sizes;  // of the training classes
  Size contrasts = 0;

  Fold(const ClassBasis& basis, IndexVector folds, Size fold) {
    std::vector<Size> sums, held_out_rows;
    for (Size c = 0; c < basis.class_count(); ++c) {
      const bool is_held_out = folds[c] == fold;
      for (Size i = 0; i < basis.get_class_size(c); ++i) {
        if (i > 0)
          (is_held_out ? held_out_rows : rows).push_back(basis.get_first_contrast(c) + i - 1);
        if (is_held_out) held_out_samples.push_back(basis.get_sample_index(c, i));
      }
      (is_held_out ? held_out_rows : sums).push_back(basis.contrast_count() + c);
      if (!is_held_out) sqrt_class_sizes.push_back(std::sqrt(basis.get_class_size(c)));
    }
    contrasts = rows.size();
    rows.insert(rows.end(), sums.begin(), sums.end());
    rows.insert(rows.end(), held_out_rows.begin(), held_out_rows.end());
  }
};

void embed_fold(const Fold& fold, const Matrix<double>& rotated, const Matrix<double>& gram,
                double reg, Matrix<double>& embedded, Executor& executor) {
  const Size n = fold.rows.size(), classes = fold.sqrt_class_sizes.size();
  const Size training_count = fold.contrasts + classes;
  require(classes >= 2, "each fold must leave at least 2 training classes");
  const Matrix<double> held_out_columns = rotated(fold.rows, fold.held_out_samples);

  // The extra last row gives the direction of the overall mean, which is projected out.
  Matrix<double> workspace(n + 1, round_up(training_count, 8) | 8);
  const View<double> system(workspace.data(), n + 1, training_count,
                            Eigen::OuterStride<>(workspace.cols()));
  const double rounding = std::numeric_limits<double>::epsilon() * gram.diagonal().maxCoeff();
  for (double jitter = rounding + std::numeric_limits<double>::min();; jitter *= 100) {
    require(std::isfinite(jitter), "kernel must be finite");
    workspace.row(n).setZero();  // the upper triangle is never read
    for (Size i = 0; i < n; ++i) {
      const double* source = get_row(gram, fold.rows[i]);
      for (Size j = 0; j < std::min(i + 1, training_count); ++j)
        workspace(i, j) = source[fold.rows[j]];
    }
    subtract_gram(make_view(held_out_columns), system, executor);
    for (Size i = 0; i < training_count; ++i)
      workspace(i, i) += (i < fold.contrasts ? reg : 0) + jitter;
    std::copy(fold.sqrt_class_sizes.begin(), fold.sqrt_class_sizes.end(),
              &workspace(n, fold.contrasts));
    if (factor_cholesky(system, executor)) break;
  }

  const Eigen::RowVectorXd mean_direction =
      workspace.row(n).segment(fold.contrasts, classes).normalized();
  for (Size i = training_count; i < n; ++i) {
    const auto row = workspace.row(i).segment(fold.contrasts, classes);
    embedded.row(fold.rows[i]).head(classes) =
        (row - row.dot(mean_direction) * mean_direction) * (1 / std::sqrt(reg));
  }
}

}  // namespace

void compute_held_out_embeddings(ConstView<double> kernel, const ClassBasis& basis,
                                 IndexVector folds, double reg, View<double> out,
                                 Executor& executor) {
  const Size n = basis.sample_count();
  require(kernel.cols() == n, "kernel must be square, with one label per row");
  require(folds.size() == basis.class_count() && folds.maxCoeff() < n,
          "class_folds must have one entry per class, less than the number of samples");
  require(reg > 0, "reg must be positive");

  Matrix<double> rotated(n, n), gram(n, n);
  basis.rotate(kernel, make_view(&rotated), executor);
  // Flush negligible entries to zero: their products would be subnormal, which is slow.
  rotated = (rotated.array().abs() < 1e-30).select(0, rotated);
  compute_pairwise(Measure::kProduct, make_view(rotated), make_view(rotated), make_view(&gram),
                   executor);

  Matrix<double> embedded = Matrix<double>::Zero(n, basis.class_count());
  for (Size fold = 0; fold <= folds.maxCoeff(); ++fold) {
    embed_fold(Fold(basis, folds, fold), rotated, gram, reg, embedded, executor);
  }
  basis.restore(embedded, out);
}

}  // namespace reidkit
