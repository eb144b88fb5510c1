// Matrix products as parallel, cancellable BLAS calls. The tiling depends only on the shapes of the
// operands, so results are bit-identical for any number of threads.
#pragma once

#include "linalg/matrix.hpp"
#include "parallel.hpp"

namespace reidkit {

// out = (x - centre) (y - centre)^T, for at least one column. `centre` may be null. If y is x, only
// the lower triangle is written.
template <class T>
void compute_products(ConstView<T> x, ConstView<T> y, const T* centre, View<T> out,
                      Executor& executor);

// out -= x y^T, on and below the diagonal, where y is the first out.cols() rows of x.
template <class T>
void subtract_gram(ConstView<T> x, View<T> out, Executor& executor);

}  // namespace reidkit
