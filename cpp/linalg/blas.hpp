// BLAS and LAPACK routines on row-major views. Nothing is linked: `load` receives their addresses.
//
// A call cannot be cancelled, so callers pass tiles of bounded size. No view may be empty.
#pragma once

#include <functional>
#include <string>

#include "linalg/matrix.hpp"

namespace reidkit::blas {

// Returns the address of a Fortran-convention routine with 32-bit integers, such as "dgemm".
using Resolver = std::function<void*(const std::string& name)>;

// Must complete before any routine below is called.
void load(const Resolver& resolve);

// out = alpha x y^T + beta out
template <class T>
void gemm(T alpha, ConstView<T> x, ConstView<T> y, T beta, View<T> out);

// out = alpha x x^T + beta out, in the lower triangle only.
template <class T>
void syrk(T alpha, ConstView<T> x, T beta, View<T> out);

// Overwrites the lower triangle of a = L L^T with L. Returns false if a is not positive definite.
template <class T>
bool potrf(View<T> a);

// rows = rows lower^-T
template <class T>
void trsm(ConstView<T> lower, View<T> rows);

}  // namespace reidkit::blas
