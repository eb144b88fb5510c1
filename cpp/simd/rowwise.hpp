// Loops along one row or one pair of rows.
#pragma once

#include "simd/vector.hpp"

namespace reidkit::simd {
namespace {

using Doubles = Vector<double>;

inline Doubles load_doubles(const double* source, Size count) { return load(source, count); }

inline Doubles load_doubles(const float* source, Size count) {
  const auto floats = load<float, kLanes<double>>(source, count);
#if defined(__AVX512F__)  // GCC would convert the two halves separately
  return _mm512_maskz_cvtps_pd(0xFF, floats);
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(floats);
#else
  return __builtin_convertvector(floats, Doubles);
#endif
}

// The sum of term(x, y) over two rows. term(0, 0) must be 0.
template <class T, class Term>
double sum_terms(const T* x, const T* y, Size size, Term term) {
  constexpr Size lanes = kLanes<double>;
  const auto compute_term = [=](Size i, Size count) {
    return term(load_doubles(x + i, count), load_doubles(y + i, count));
  };
  Doubles sums[4] = {};
  Size i = 0;
  for (; i + 4 * lanes <= size; i += 4 * lanes) {
#pragma GCC unroll 4
    for (Size j = 0; j < 4; ++j) sums[j] += compute_term(i + j * lanes, lanes);
  }
  for (; i < size; i += lanes) sums[0] += compute_term(i, size - i);
  return reduce_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <class T>
double dot(const T* x, const T* y, Size size) {
  return sum_terms(x, y, size, [](Doubles a, Doubles b) { return a * b; });
}

template <class T>
double squared_distance(const T* x, const T* y, Size size) {
  return sum_terms(x, y, size, [](Doubles a, Doubles b) { return (a - b) * (a - b); });
}

template <class T>
double manhattan(const T* x, const T* y, Size size) {
  return sum_terms(x, y, size, [](Doubles a, Doubles b) { return abs(a - b); });
}

template <class T>
double chi_squared(const T* x, const T* y, Size size) {
  return sum_terms(x, y, size, [](Doubles a, Doubles b) {
    return (a - b) * (a - b) / (a + b > 0 ? a + b : splat(1.0));
  });
}

template <class T>
bool finish_distances(T* products, T norm, const T* norms, Size size, T cancellation) {
  Vector<T> minimum{};
  for_each_vector<kLanes<T>>(size, [&](Size i, Size count) {
    const Vector<T> total = norm + load(norms + i, count);
    const Vector<T> distance = total - 2 * load(products + i, count);
    // Adding 0 * distance turns an overflow into NaN, which fails the comparison.
    const Vector<T> result =
        distance + 0 * distance >= cancellation * total ? distance : splat(T(-1));
    minimum = min(minimum, result);
    store(products + i, result, count);
  });
  return reduce_sum(minimum) < 0;
}

template <class T>
void exp(const T* x, T factor, Size size, T* out) {
  constexpr bool single = sizeof(T) == 4;
  constexpr int mantissa_bits = single ? 23 : 52, degree = single ? 7 : 13;
  // Smaller results become 0. Their squares would be subnormal, and those are very slow.
  constexpr T lowest = single ? -43 : -350;
  constexpr T shifter = T(1.5) * T(1ll << mantissa_bits);  // adding it rounds to an integer
  constexpr T log2_e = 1.4426950408889634, ln2_high = 0.693359375, ln2_low = -2.1219444005469057e-4;

  for_each_vector<kLanes<T>>(size, [&](Size i, Size count) {
    // exp(z) = 2^n exp(r), with |r| <= ln(2) / 2 and exp(r) from its Taylor series
    const Vector<T> z = min(max(factor * load(x + i, count), splat(lowest)), Vector<T>{});
    const Vector<T> shifted = z * log2_e + shifter, n = shifted - shifter;
    const Vector<T> r = z - n * ln2_high - n * ln2_low;
    Vector<T> series = splat(T(1));
#pragma GCC unroll 13
    for (int j = degree; j > 0; --j) series = series * (r * (T(1) / j)) + 1;
    const Mask<T> exponent = (Mask<T>(shifted) - Mask<T>(splat(shifter))) * (1l << mantissa_bits);
    store(out + i, z > lowest ? Vector<T>(Mask<T>(series) + exponent) : Vector<T>{}, count);
  });
}

template <class T>
bool all_finite(const T* x, Size size) {
  Mask<T> bits{};  // 0 * x is a zero for finite x, and NaN otherwise
  for_each_vector<kLanes<T>>(size,
                             [&](Size i, Size count) { bits |= Mask<T>(0 * load(x + i, count)); });
  return reduce_sum(Vector<T>(bits)) == 0;
}

template <class T>
bool any_nan(const T* x, Size size) {
  Vector<T> nans{};
  for_each_vector<kLanes<T>>(size, [&](Size i, Size count) {
    const Vector<T> v = load(x + i, count);
    nans = v == v ? nans : v;
  });
  return reduce_sum(nans) != 0;
}

template <class T>
void count_at_most(const T* x, Size size, const T* limits, Size limit_count, Size* counts) {
  constexpr Size lanes = kLanes<T>, unroll = 4, block_size = 4096;  // a block stays in the L1 cache
  const Size vectorized_size = size - size % lanes;
  for (Size l = 0; l < limit_count; ++l) {
    counts[l] = 0;
    for (Size i = vectorized_size; i < size; ++i) counts[l] += x[i] <= limits[l];
  }
  for (Size start = 0; start < vectorized_size; start += block_size) {
    for (Size l = 0; l < limit_count; l += unroll) {
      Vector<T> limit[unroll];
      Mask<T> lane_counts[unroll] = {};
      for (Size j = 0; j < unroll; ++j) limit[j] = splat(limits[min(l + j, limit_count - 1)]);
      for (Size i = start; i < min(start + block_size, vectorized_size); i += lanes) {
        const Vector<T> v = load(x + i);
#pragma GCC unroll 4
        for (Size j = 0; j < unroll; ++j)
          lane_counts[j] = v <= limit[j] ? lane_counts[j] + 1 : lane_counts[j];
      }
      for (Size j = 0; j < min(unroll, limit_count - l); ++j)
        counts[l + j] += reduce_sum(lane_counts[j]);
    }
  }
}

}  // namespace
}  // namespace reidkit::simd
