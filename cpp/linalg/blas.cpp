// BLAS is column-major, so it sees each view transposed, and a lower triangle as an upper one.
#include "linalg/blas.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <limits>
#include <thread>

namespace reidkit::blas {
namespace {

using Flag = const char*;
using Int = const int*;

template <class T>
struct Routines {
  void (*gemm)(Flag, Flag, Int, Int, Int, const T*, const T*, Int, const T*, Int, const T*, T*,
               Int);
  void (*syrk)(Flag, Flag, Int, Int, const T*, const T*, Int, const T*, T*, Int);
  void (*trsm)(Flag, Flag, Flag, Flag, Int, Int, const T*, const T*, Int, T*, Int);
  void (*potrf)(Flag, Int, T*, Int, int*);
};

template <class T>
Routines<T> routines;

template <class T>
void load_routines(const Resolver& resolve, const std::string& prefix) {
  const auto assign = [&](auto& routine, const char* name) {
    routine = reinterpret_cast<std::decay_t<decltype(routine)>>(resolve(prefix + name));
  };
  assign(routines<T>.gemm, "gemm");
  assign(routines<T>.syrk, "syrk");
  assign(routines<T>.trsm, "trsm");
  assign(routines<T>.potrf, "potrf");
}

// The dimensions of a view, as BLAS integers.
struct Shape {
  template <class V>
  explicit Shape(const V& view)
      : rows(narrow(view.rows())),
        columns(narrow(view.cols())),
        stride(narrow(view.outerStride())) {}

  static int narrow(Size value) {
    require(value <= std::numeric_limits<int>::max(),
            "matrix dimensions and row strides must be less than 2^31 elements");
    return int(value);
  }

  int rows, columns, stride;
};

// OpenBLAS has a fixed table of work buffers, one per concurrent call, and can abort the process
// when it overflows. This semaphore bounds the calls; it has no mutex that a fork could leave held.
class CallPermit {
 public:
  CallPermit() {
    while (active_count_.fetch_add(1) >= kMaxConcurrentCalls) {
      --active_count_;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }
  ~CallPermit() { --active_count_; }
  CallPermit(const CallPermit&) = delete;
  CallPermit& operator=(const CallPermit&) = delete;

  static void reset_after_fork() { active_count_ = 0; }

 private:
  static constexpr int kMaxConcurrentCalls = 48;
  static inline std::atomic<int> active_count_{0};
};

}  // namespace

void load(const Resolver& resolve) {
  load_routines<float>(resolve, "s");
  load_routines<double>(resolve, "d");
  pthread_atfork(nullptr, nullptr, CallPermit::reset_after_fork);
}

template <class T>
void gemm(T alpha, ConstView<T> x, ConstView<T> y, T beta, View<T> out) {
  const Shape left(x), right(y), result(out);
  const CallPermit permit;
  routines<T>.gemm("T", "N", &right.rows, &left.rows, &left.columns, &alpha, y.data(),
                   &right.stride, x.data(), &left.stride, &beta, out.data(), &result.stride);
}

template <class T>
void syrk(T alpha, ConstView<T> x, T beta, View<T> out) {
  const Shape operand(x), result(out);
  const CallPermit permit;
  routines<T>.syrk("U", "T", &operand.rows, &operand.columns, &alpha, x.data(), &operand.stride,
                   &beta, out.data(), &result.stride);
}

template <class T>
bool potrf(View<T> a) {
  const Shape shape(a);
  const CallPermit permit;
  int status = 0;
  routines<T>.potrf("U", &shape.rows, a.data(), &shape.stride, &status);
  return status == 0 && (a.diagonal().array() > 0).all();  // OpenBLAS accepts a NaN pivot
}

template <class T>
void trsm(ConstView<T> lower, View<T> rows) {
  const Shape factor(lower), result(rows);
  const CallPermit permit;
  const T alpha = 1;
  routines<T>.trsm("L", "U", "T", "N", &result.columns, &result.rows, &alpha, lower.data(),
                   &factor.stride, rows.data(), &result.stride);
}

template void gemm(float, ConstView<float>, ConstView<float>, float, View<float>);
template void gemm(double, ConstView<double>, ConstView<double>, double, View<double>);
template void syrk(float, ConstView<float>, float, View<float>);
template void syrk(double, ConstView<double>, double, View<double>);
template bool potrf(View<float>);
template bool potrf(View<double>);
template void trsm(ConstView<float>, View<float>);
template void trsm(ConstView<double>, View<double>);

}  // namespace reidkit::blas
