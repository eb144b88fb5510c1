// Rigorous bounds on squared distances, from approximate products.
//
// With q = q' + a and g = g' + b, where q' and g' are the approximations that were multiplied,
//   |q.g - q'.g'| = |q'.b + a.g| <= |q'| |b| + |a| |g|.
#pragma once

#include "simd/vector.hpp"

namespace reidkit::simd {
namespace {

using Floats = Vector<float>;
constexpr Size kFloats = kLanes<float>;
constexpr float kInfinity = __builtin_inff();

// An upper bound on the norm of a vector whose sum of squares, in float, is `squares`.
inline float bound_norm(float squares, Size size) {
  return __builtin_sqrtf(squares * (1 + (size / kFloats + 16) * 0x1p-23f) + kUnderflow);
}

template <class T>
RowSummary centre_row(const T* x, const T* centre, Size size, float* out) {
  using Narrow = Vector<float, kLanes<T>>;
  Narrow squares{}, max_abs{};
  for_each_vector<kLanes<T>>(size, [&](Size i, Size count) {
    const Narrow v = __builtin_convertvector(load(x + i, count) - load(centre + i, count), Narrow);
    squares += v * v;
    max_abs = max(max_abs, abs(v));
    store(out + i, v, count);
  });
  const float norm = reduce_sum(squares);
  const float scale = reduce<1>(max_abs, [](auto a, auto b) { return max(a, b); });
  return {norm < kMaxSquaredNorm ? norm : __builtin_nanf(""), 0, 0, max(scale, kUnderflow)};
}

struct Estimate {
  Floats distance, error;
};

template <bool Integer>
__attribute__((always_inline)) inline Estimate estimate_distances(const ProductBlock& block,
                                                                  Size i) {
  const Floats norms = block.query.squared_norm + load(block.gallery.squared_norm + i);
  const Floats rounding = block.rounding * norms + kUnderflow;
  if constexpr (Integer) {
    const auto sums = load(static_cast<const Int8x4*>(block.products) + i);
    const Floats products = __builtin_convertvector(sums, Floats) * load(block.gallery.scale + i);
    return {norms - 2 * block.query.scale * products,
            rounding + 2 * block.query.norm_bound * load(block.gallery.residual + i) +
                2 * block.query.residual * load(block.gallery.norm_bound + i)};
  } else {
    return {norms - 2 * load(static_cast<const float*>(block.products) + i), rounding};
  }
}

// Splits the rows into groups. k of the groups hold a row no farther than the k-th smallest of the
// groups' minima, so that value bounds the k-th distance.
template <bool Integer>
float bound_kth_distance_as(const ProductBlock& block, Size k) {
  constexpr Size groups = 32, vectors = groups / kFloats;
  if (k > groups) return kInfinity;
  Floats minima[vectors];
  for (Floats& minimum : minima) minimum = splat(kInfinity);
  for (Size i = 0; i + groups <= block.count; i += groups) {
    for (Size j = 0; j < vectors; ++j) {
      const auto [distance, error] = estimate_distances<Integer>(block, i + j * kFloats);
      minima[j] = min(distance + error, minima[j]);
    }
  }
  Floats bound = splat(kInfinity);
  for (const Floats minimum : minima) {
    Mask<float> rank{};
    for (Size g = 0; g < groups; ++g) rank -= minima[g / kFloats][g % kFloats] <= minimum;
    bound = rank >= int(k) ? min(bound, minimum) : bound;
  }
  return reduce<1>(bound, [](auto a, auto b) { return min(a, b); });
}

template <bool Integer>
Size filter_candidates_as(const ProductBlock block, float threshold, Candidate* out) {
  Size candidate_count = 0;
  for (Size i = 0; i < block.count; i += kFloats) {
    const auto [distance, error] = estimate_distances<Integer>(block, i);
    const Floats lower = distance - error;
    unsigned passed = compare_not_greater(lower, splat(threshold));
    if (__builtin_expect(passed == 0, 1)) continue;
    const Floats upper = min(distance + error, splat(kInfinity));  // NaN becomes infinity
    const Floats clipped = max(lower, Floats{});
    for (passed &= (1u << min(block.count - i, kFloats)) - 1; passed != 0; passed &= passed - 1) {
      const int lane = __builtin_ctz(passed);
      out[candidate_count++] = {clipped[lane], upper[lane], i + lane};
    }
  }
  return candidate_count;
}

float bound_kth_distance(const ProductBlock& block, Size k) {
  return block.integer ? bound_kth_distance_as<true>(block, k)
                       : bound_kth_distance_as<false>(block, k);
}

Size filter_candidates(const ProductBlock& block, float threshold, Candidate* out) {
  return block.integer ? filter_candidates_as<true>(block, threshold, out)
                       : filter_candidates_as<false>(block, threshold, out);
}

}  // namespace
}  // namespace reidkit::simd
