#include "linalg/cholesky.hpp"

#include <algorithm>

#include "linalg/blas.hpp"
#include "linalg/product.hpp"

namespace reidkit {
namespace {

constexpr Size kBlockColumns = 192;
constexpr Size kSolveRows = 256;  // per task

}  // namespace

// For each block of columns: L11 = chol(A11), L21 = A21 L11^-T, A22 -= L21 L21^T.
template <class T>
bool factor_cholesky(View<T> a, Executor& executor) {
  require(a.rows() >= a.cols(), "the matrix must have at least as many rows as columns");
  for (Size start = 0, end = 0; start < a.cols(); start = end) {
    const Size size = std::min(kBlockColumns, a.cols() - start);
    end = start + size;
    const View<T> diagonal = get_block(a, start, start, size, size);
    if (!blas::potrf(diagonal)) return false;

    const Size row_count = a.rows() - end;
    const View<T> panel = get_block(a, end, start, row_count, size);
    executor.run(ceil_div(row_count, kSolveRows), double(panel.size()) * size, [&](Size task) {
      const Size row = task * kSolveRows;
      blas::trsm(as_const_view(diagonal),
                 get_block(panel, row, 0, std::min(kSolveRows, row_count - row), size));
    });
    subtract_gram(as_const_view(panel), get_block(a, end, end, row_count, a.cols() - end),
                  executor);
  }
  return true;
}

template bool factor_cholesky(View<float>, Executor&);
template bool factor_cholesky(View<double>, Executor&);

}  // namespace reidkit
