#include "fisher/kernels.hpp"

#include "simd/dispatch.hpp"

namespace reidkit {

template <class T>
void compute_exponential_kernels(ConstView<T> distances, const std::vector<double>& gammas,
                                 View<T> out, Executor& executor) {
  for (const double gamma : gammas) {
    require(gamma >= 0 && std::isfinite(T(gamma)), "gammas must be finite and non-negative");
  }
  const auto exp = simd::get_typed_routines<T>().exp;
  const Size rows = distances.rows(), columns = distances.cols();
  executor.run_row_blocks(out.rows(), 2 * kStreamCost * columns, [&](Size first, Size last) {
    for (Size i = first; i < last; ++i) {
      exp(get_row(distances, i % rows), T(-gammas[i / rows]), columns, get_row(out, i));
    }
  });
}

template <class T>
void compute_polynomial_kernel(ConstView<T> products, Polynomial polynomial, View<T> out,
                               Executor& executor) {
  require(polynomial.degree >= 1, "degree must be at least 1");
  const T gamma = polynomial.gamma, offset = polynomial.offset;
  executor.run_row_blocks(out.rows(), kStreamCost * out.cols(), [&](Size first, Size last) {
    for (Size i = first; i < last; ++i) {
      const auto base = gamma * products.row(i).array() + offset;
      out.row(i) = base;
      for (int power = 1; power < polynomial.degree; ++power) out.row(i).array() *= base;
    }
  });
}

template void compute_exponential_kernels(ConstView<float>, const std::vector<double>&, View<float>,
                                          Executor&);
template void compute_exponential_kernels(ConstView<double>, const std::vector<double>&,
                                          View<double>, Executor&);
template void compute_polynomial_kernel(ConstView<float>, Polynomial, View<float>, Executor&);
template void compute_polynomial_kernel(ConstView<double>, Polynomial, View<double>, Executor&);

}  // namespace reidkit
