// A vector register of the instruction set being compiled for.
//
// Everything in the simd/ headers has internal linkage and calls no inline library function:
// otherwise the linker could select one instruction set's copy for a processor that lacks it.
#pragma once

#include <type_traits>
#include <utility>

#include "simd/routines.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace reidkit::simd {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T>
constexpr Size kLanes = kVectorBytes / sizeof(T);

template <class T, Size Lanes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Lanes * sizeof(T))));
};
template <class T, Size Lanes = kLanes<T>>
using Vector = typename VectorOf<T, Lanes>::type;

// The result of a vector comparison: all bits set in each lane where the comparison holds.
template <class T>
using Mask = decltype(Vector<T>{} < Vector<T>{});

template <class T>
constexpr T min(T a, T b) {
  return a < b ? a : b;
}
template <class T>
constexpr T max(T a, T b) {
  return a > b ? a : b;
}
template <class V>
V abs(V v) {
  return max(v, -v);
}

template <class T>
Vector<T> splat(T value) {
  return value - Vector<T>{};
}

// Loads `count` values; the other lanes are zero.
template <class T, Size Lanes = kLanes<T>>
Vector<T, Lanes> load(const T* source, Size count = Lanes) {
  Vector<T, Lanes> v{};
  if (count >= Lanes) {
    __builtin_memcpy(&v, source, sizeof v);
    return v;
  }
#ifdef __AVX512F__
  const __m512i bytes = _mm512_maskz_loadu_epi8((1ull << (count * sizeof(T))) - 1, source);
  __builtin_memcpy(&v, &bytes, sizeof v);
#else
  for (Size i = 0; i < count; ++i) v[i] = source[i];
#endif
  return v;
}

template <class T, class V>
void store(T* target, V v, Size count = sizeof(V) / sizeof(T)) {
  if (count >= Size(sizeof(V) / sizeof(T))) {
    __builtin_memcpy(target, &v, sizeof v);
    return;
  }
#ifdef __AVX512F__
  __m512i bytes{};
  __builtin_memcpy(&bytes, &v, sizeof v);
  _mm512_mask_storeu_epi8(target, (1ull << (count * sizeof(T))) - 1, bytes);
#else
  for (Size i = 0; i < count; ++i) target[i] = v[i];
#endif
}

// Calls step(start, count) for each vector of [0, size). Only the last can be short.
template <Size Lanes, class Step>
__attribute__((always_inline)) inline void for_each_vector(Size size, Step step) {
  Size i = 0;
  for (; i + Lanes <= size; i += Lanes) step(i, Lanes);
  if (i < size) step(i, size - i);
}

// Reduces `v` pairwise until `Lanes` lanes remain.
template <Size Lanes, class V, class Combine>
auto reduce(V v, Combine combine) {
  using T = std::decay_t<decltype(v[0])>;
  constexpr Size half = sizeof(V) / sizeof(T) / 2;
  if constexpr (half < Lanes) {
    return v;
  } else if constexpr (half == 1) {
    return T(combine(v[0], v[1]));
  } else {
    Vector<T, half> halves[2];
    __builtin_memcpy(halves, &v, sizeof v);
    return reduce<Lanes>(combine(halves[0], halves[1]), combine);
  }
}

template <class V>
auto reduce_sum(V v) {
  return reduce<1>(v, [](auto a, auto b) { return a + b; });
}

// Bit i is set unless a[i] > b[i], so it is set for NaN.
inline unsigned compare_not_greater(Vector<float> a, Vector<float> b) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(a, b, _CMP_NGT_UQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_NGT_UQ));
#else
  return reduce_sum(~(a > b) & Mask<float>{1, 2, 4, 8});
#endif
}

// (a[From], b[From], a[From + 1], b[From + 1], ...)
template <Size From, class V, std::size_t... I>
V interleave(V a, V b, std::index_sequence<I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, (From + I / 2 + I % 2 * sizeof...(I))...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){(From + I / 2 + I % 2 * sizeof...(I))...});
#endif
}

// Transposes a square of vectors by log2(N) perfect shuffles.
template <class V, Size N>
__attribute__((always_inline)) inline void transpose(V (&rows)[N]) {
#pragma GCC unroll 4
  for (Size round = 1; round < N; round *= 2) {
    V next[N];
#pragma GCC unroll 8
    for (Size i = 0; i < N / 2; ++i) {
      next[2 * i] = interleave<0>(rows[i], rows[i + N / 2], std::make_index_sequence<N>{});
      next[2 * i + 1] = interleave<N / 2>(rows[i], rows[i + N / 2], std::make_index_sequence<N>{});
    }
#pragma GCC unroll 16
    for (Size i = 0; i < N; ++i) rows[i] = next[i];
  }
}

}  // namespace
}  // namespace reidkit::simd
