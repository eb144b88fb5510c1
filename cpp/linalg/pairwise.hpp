// Products and distances between the rows of two matrices. Passing the same view twice halves
// the work and makes the result exactly symmetric. Results don't depend on the number of threads.
#pragma once

#include <vector>

#include "linalg/matrix.hpp"
#include "parallel.hpp"

namespace reidkit {

enum class Measure { kProduct, kSquaredDistance, kManhattan, kChiSquared };

// Whether `compute_pairwise` calls BLAS for operands with these numbers of rows.
bool uses_blas(Measure measure, Size x_row_count, Size y_row_count);

template <class T>
void compute_pairwise(Measure measure, ConstView<T> x, ConstView<T> y, View<T> out,
                      Executor& executor);

// A robust estimate of the mean row. Subtracting it limits cancellation in distances.
template <class T>
std::vector<T> estimate_centre(ConstView<T> x);

// The index of the first row that contains NaN or infinity, or -1.
template <class T>
Size find_nonfinite_row(ConstView<T> x, Executor& executor);

}  // namespace reidkit
