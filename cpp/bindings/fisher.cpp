#include "bindings/arrays.hpp"
#include "bindings/blas.hpp"
#include "fisher/fisher_folds.hpp"
#include "fisher/scatter.hpp"
#include "linalg/cholesky.hpp"

namespace reidkit::bindings {
namespace {

py::object call_scatter(const py::array& kernel, const py::array& labels, Size thread_count) {
  const ClassBasis basis(IndexInput(labels).view);
  const auto body = [&](auto zero) {
    const Input<decltype(zero)> in(kernel);
    const Size columns = in.view.cols();
    Output<double> between(basis.class_count(), columns), within(columns, columns);
    run_with_blas(thread_count, [&](Executor& e) {
      compute_scatter(in.view, basis, between.view, within.view, e);
    });
    return py::make_tuple(between.array, within.array);
  };
  return dispatch_dtype(body, kernel);
}

py::object call_held_out_embeddings(const py::array& kernel, const py::array& labels,
                                    const py::array& class_folds, double reg, Size thread_count) {
  const ClassBasis basis(IndexInput(labels).view);
  const Input<double> in(kernel);
  const IndexInput folds(class_folds);
  Output<double> out(basis.sample_count(), basis.class_count());
  run_with_blas(thread_count, [&](Executor& e) {
    compute_held_out_embeddings(in.view, basis, folds.view, reg, out.view, e);
  });
  return out.array;
}

py::object call_cholesky(py::array a, Size thread_count) {
  const auto body = [&](auto zero) {
    const auto view = make_mutable_view<decltype(zero)>(a);
    bool is_positive_definite = false;
    run_with_blas(thread_count,
                  [&](Executor& e) { is_positive_definite = factor_cholesky(view, e); });
    return py::bool_(is_positive_definite);
  };
  return dispatch_dtype(body, a);
}

}  // namespace

void bind_fisher(py::module_& module) {
  module.def("scatter", call_scatter);
  module.def("held_out_embeddings", call_held_out_embeddings);
  module.def("cholesky", call_cholesky);
}

}  // namespace reidkit::bindings
