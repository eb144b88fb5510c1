// Kernel matrices from a matrix of distances or of products.
#pragma once

#include <vector>

#include "linalg/matrix.hpp"
#include "parallel.hpp"

namespace reidkit {

// One matrix exp(-gamma * distances) for each gamma, stacked in `out`.
template <class T>
void compute_exponential_kernels(ConstView<T> distances, const std::vector<double>& gammas,
                                 View<T> out, Executor& executor);

struct Polynomial {
  double gamma;
  double offset;
  int degree;
};

// (gamma * products + offset)^degree
template <class T>
void compute_polynomial_kernel(ConstView<T> products, Polynomial polynomial, View<T> out,
                               Executor& executor);

}  // namespace reidkit
