// A Cholesky factorization as parallel, cancellable LAPACK and BLAS calls on blocks of fixed size.
#pragma once

#include "linalg/matrix.hpp"
#include "parallel.hpp"

namespace reidkit {

// For a = [S; R], where S is square and only its lower triangle is read, overwrites a with
// [L; R L^-T], where S = L L^T. Returns false if S is not positive definite.
template <class T>
bool factor_cholesky(View<T> a, Executor& executor);

}  // namespace reidkit
