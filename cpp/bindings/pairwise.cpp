#include "linalg/pairwise.hpp"

#include "bindings/arrays.hpp"
#include "bindings/blas.hpp"
#include "fisher/kernels.hpp"

namespace reidkit::bindings {
namespace {

py::object call_pairwise(Measure measure, const py::array& x, const py::array& y,
                         Size thread_count) {
  const auto body = [&](auto zero) {
    using T = decltype(zero);
    const Input<T> left(x), right = y.is(x) ? left : Input<T>(y);
    Output<T> out(left.view.rows(), right.view.rows());
    const auto work = [&](Executor& e) {
      compute_pairwise(measure, left.view, right.view, out.view, e);
    };
    if (uses_blas(measure, left.view.rows(), right.view.rows())) {
      run_with_blas(thread_count, work);
    } else {
      run_without_gil(thread_count, work);
    }
    return out.array;
  };
  return dispatch_dtype(body, x, y);
}

py::object call_exponential_kernels(const py::array& distances, const std::vector<double>& gammas,
                                    Size thread_count) {
  const auto body = [&](auto zero) {
    using T = decltype(zero);
    const Input<T> in(distances);
    const Size count = gammas.size();
    Output<T> out(count * in.view.rows(), in.view.cols());
    run_without_gil(thread_count, [&](Executor& e) {
      compute_exponential_kernels(in.view, gammas, out.view, e);
    });
    return out.array.reshape({count, in.view.rows(), in.view.cols()});
  };
  return dispatch_dtype(body, distances);
}

py::object call_polynomial_kernel(const py::array& products, double gamma, double offset,
                                  int degree, Size thread_count) {
  const auto body = [&](auto zero) {
    using T = decltype(zero);
    const Input<T> in(products);
    Output<T> out(in.view.rows(), in.view.cols());
    run_without_gil(thread_count, [&](Executor& e) {
      compute_polynomial_kernel(in.view, {gamma, offset, degree}, out.view, e);
    });
    return out.array;
  };
  return dispatch_dtype(body, products);
}

py::object call_first_nonfinite_row(const py::array& x, Size thread_count) {
  const auto body = [&](auto zero) {
    const Input<decltype(zero)> in(x);
    return py::int_(
        run_without_gil(thread_count, [&](Executor& e) { return find_nonfinite_row(in.view, e); }));
  };
  return dispatch_dtype(body, x);
}

}  // namespace

void bind_pairwise(py::module_& module) {
  py::enum_<Measure>(module, "Measure")
      .value("PRODUCT", Measure::kProduct)
      .value("SQUARED_DISTANCE", Measure::kSquaredDistance)
      .value("MANHATTAN", Measure::kManhattan)
      .value("CHI_SQUARED", Measure::kChiSquared);
  module.def("pairwise", call_pairwise);
  module.def("exponential_kernels", call_exponential_kernels);
  module.def("polynomial_kernel", call_polynomial_kernel);
  module.def("first_nonfinite_row", call_first_nonfinite_row);
}

}  // namespace reidkit::bindings
