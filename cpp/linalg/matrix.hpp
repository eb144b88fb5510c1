// Views and buffers shared by the whole core.
#pragma once

#include <Eigen/Core>
#include <memory>
#include <new>
#include <stdexcept>

#include "simd/routines.hpp"

namespace reidkit {

template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Row-major views with an arbitrary row stride.
template <class T>
using ConstView = Eigen::Map<const Matrix<T>, Eigen::Unaligned, Eigen::OuterStride<>>;
template <class T>
using View = Eigen::Map<Matrix<T>, Eigen::Unaligned, Eigen::OuterStride<>>;

using IndexVector = Eigen::Map<const Eigen::Matrix<std::int64_t, Eigen::Dynamic, 1>>;

template <class T>
ConstView<T> make_view(const Matrix<T>& m) {
  return {m.data(), m.rows(), m.cols(), Eigen::OuterStride<>(m.cols())};
}

template <class T>
View<T> make_view(Matrix<T>* m) {
  return {m->data(), m->rows(), m->cols(), Eigen::OuterStride<>(m->cols())};
}

template <class T>
ConstView<T> as_const_view(View<T> m) {
  return {m.data(), m.rows(), m.cols(), Eigen::OuterStride<>(m.outerStride())};
}

// A sub-matrix of a View or a ConstView, as a view of the same type.
template <class V>
V get_block(V m, Size row, Size column, Size row_count, Size column_count) {
  return {m.data() + row * m.outerStride() + column, row_count, column_count,
          Eigen::OuterStride<>(m.outerStride())};
}

template <class T>
bool is_same_view(const ConstView<T>& x, const ConstView<T>& y) {
  return x.data() == y.data() && x.rows() == y.rows() && x.outerStride() == y.outerStride();
}

template <class M>
auto get_row(M& m, Size row) {
  return m.data() + row * m.outerStride();
}

inline Size ceil_div(Size a, Size b) { return (a + b - 1) / b; }
inline Size round_up(Size a, Size multiple) { return ceil_div(a, multiple) * multiple; }

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// Uninitialized memory, aligned to a cache line.
template <class T>
class Buffer {
 public:
  explicit Buffer(Size count = 0)
      : memory_(static_cast<T*>(::operator new(sizeof(T) * count, kAlignment))) {}
  T* data() const { return memory_.get(); }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(T* memory) const { ::operator delete(memory, kAlignment); }
  };
  std::unique_ptr<T, Free> memory_;
};

}  // namespace reidkit
