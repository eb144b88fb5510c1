// NumPy arrays as the core's views, and the GIL and dtype handling of all bindings.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "linalg/matrix.hpp"
#include "parallel.hpp"

namespace reidkit::bindings {

namespace py = pybind11;

void bind_fisher(py::module_& module);
void bind_pairwise(py::module_& module);
void bind_ranking(py::module_& module);

// Whether a matrix has aligned, contiguous rows of T that don't overlap.
template <class T>
bool is_viewable(const py::array& array) {
  constexpr Size item = sizeof(T);
  return py::isinstance<py::array_t<T>>(array) && array.ndim() == 2 &&
         reinterpret_cast<std::uintptr_t>(array.data()) % item == 0 && array.strides(1) == item &&
         array.strides(0) % item == 0 && array.strides(0) >= array.shape(1) * item;
}

template <class T>
py::array copy_as(const py::array& array) {
  return array.attr("astype")(py::dtype::of<T>(), "C", "same_kind");
}

// A matrix argument, copied only if its type or layout requires it.
template <class T>
class Input {
 public:
  explicit Input(const py::array& array)
      : array_(ensure_viewable(array)), view(make_view(array_)) {}

 private:
  static py::array ensure_viewable(const py::array& array) {
    require(array.ndim() == 2, "expected a 2-D array");
    return is_viewable<T>(array) ? array : copy_as<T>(array);
  }
  static ConstView<T> make_view(const py::array& a) {
    const Size stride = std::max<Size>(a.strides(0) / Size(sizeof(T)), a.shape(1));
    return {static_cast<const T*>(a.data()), a.shape(0), a.shape(1), Eigen::OuterStride<>(stride)};
  }
  py::array array_;

 public:
  const ConstView<T> view;
};

class IndexInput {
  py::array array_;

 public:
  explicit IndexInput(const py::array& array)
      : array_(copy_as<std::int64_t>(array)),
        view(static_cast<const std::int64_t*>(array_.data()), array_.size()) {}
  const IndexVector view;
};

template <class T>
struct Output {
  Output(Size rows, Size columns)
      : array({rows, columns}),
        view(array.mutable_data(), rows, columns, Eigen::OuterStride<>(columns)) {}
  py::array_t<T> array;
  View<T> view;
};

// A matrix that the core overwrites.
template <class T>
View<T> make_mutable_view(py::array& array) {
  require(is_viewable<T>(array), "expected a float matrix with contiguous rows");
  return {static_cast<T*>(array.mutable_data()), array.shape(0), array.shape(1),
          Eigen::OuterStride<>(array.strides(0) / Size(sizeof(T)))};
}

// Calls body(T{}) with T as float if every array is float32, and as double otherwise.
template <class Body, class... Arrays>
py::object dispatch_dtype(Body body, const Arrays&... arrays) {
  if ((py::isinstance<py::array_t<float>>(arrays) && ...)) return body(float{});
  return body(double{});
}

// Calls work(executor) without the GIL. Ctrl-C cancels it.
template <class Work>
auto run_without_gil(Size thread_count, Work work) {
  Executor executor(thread_count, [] {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
  const py::gil_scoped_release release;
  return work(executor);
}

}  // namespace reidkit::bindings
