// Quantization of rows to 8-bit codes, and the exact integer product of those codes.
//
// The instructions take one unsigned operand, so kOffset is added to a panel's codes, and each
// accumulator is initialized to cancel that offset. Without VNNI the accumulators have 16 bits and
// may wrap around. The final value is exact, because the scale keeps each chunk's sum in range.
#pragma once

#include "simd/bounds.hpp"
#include "simd/product.hpp"

namespace reidkit::simd {
namespace {

#ifdef __AVX512VNNI__

using Partial = std::int32_t;
constexpr int kMaxCode = 127, kOffset = 128;
constexpr Size kChunkDepth = kMaxQuantizedColumns / 4;

inline Vector<Int8x4> accumulate_products(Vector<Int8x4> sum, Vector<Int8x4> panel,
                                          Vector<Int8x4> left) {
  // With the intrinsic, GCC copies each sum to another register and back.
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(panel), "v"(left));
  return sum;
}

inline Vector<Int8x4> widen(Vector<Int8x4> sums) { return sums; }

inline float compute_min_scale(const float*, Size) { return 0; }

#else

using Partial = std::int16_t;
constexpr int kMaxCode = kMaxNarrowCode,
              kOffset = kMaxCode;  // two products of 180 x 90 don't saturate
constexpr Size kChunkDepth = kMinChunkDepth;

inline Vector<Int8x4> accumulate_products(Vector<Int8x4> sum, Vector<Int8x4> panel,
                                          Vector<Int8x4> left) {
  Vector<Int8x4> pairs;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
      : "+v"(sum), "=&v"(pairs)
      : "v"(panel), "v"(left));
  return sum;
}

inline Vector<Int8x4> widen(Vector<Int8x4> sums) {
  asm("vpmaddwd %1, %0, %0" : "+v"(sums) : "v"(splat<Int8x4>(0x00010001)));
  return sums;
}

// A 16-bit accumulator covers two codes of each Int8x4 in a chunk. By Cauchy-Schwarz it is in range
// if those 32 codes have a norm of at most 181 in both operands; rounding adds less than 3.
inline float compute_min_scale(const float* row, Size size) {
  Vector<float, 2> max_squares{};
  for (Size first = 0; first < size; first += 4 * kChunkDepth) {
    Floats squares{};
    for_each_vector<kFloats>(min(4 * kChunkDepth, size - first), [&](Size i, Size count) {
      const Floats v = load(row + first + i, count);
      squares += v * v;
    });
    const auto quad = reduce<4>(squares, [](auto a, auto b) { return a + b; });
    max_squares = max(max_squares, Vector<float, 2>{quad[0] + quad[1], quad[2] + quad[3]});
  }
  return bound_norm(max(max_squares[0], max_squares[1]), 4 * kChunkDepth) / kMaxNarrowNorm;
}

#endif

// `v` must hold integers in the range of int8.
inline Vector<std::int8_t, kFloats> to_bytes(Floats v) {
  const auto integers = __builtin_convertvector(v, Vector<std::int32_t>);
#ifdef __AVX512F__
  return __builtin_convertvector(integers, Vector<std::int8_t, kFloats>);
#else  // GCC would move them one by one
  const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(integers)),
                                         _mm256_extracti128_si256(__m256i(integers), 1));
  return Vector<std::int8_t, kFloats>(_mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts)));
#endif
}

void quantize(const float* row, Size size, RowSummary* summary, Int8x4* codes) {
  constexpr float shifter = 0x1.8p23f, limit = kMaxCode;  // adding shifter rounds
  const float scale = max(summary->scale / limit, compute_min_scale(row, size));
  const float inverse = 1 / scale;
  Floats squares{};
  if (size > 0) codes[(size - 1) / 4] = 0;
  for_each_vector<kFloats>(size, [&](Size i, Size count) {
    const Floats v = load(row + i, count);
    const Floats clamped = min(max(v * inverse, splat(-limit)), splat(limit));
    const Floats rounded = (clamped + shifter) - shifter, residual = v - scale * rounded;
    squares += residual * residual;
    store(reinterpret_cast<std::int8_t*>(codes) + i, to_bytes(rounded), count);
  });
  summary->scale = scale;
  summary->residual = bound_norm(reduce_sum(squares), size);
  summary->norm_bound = bound_norm(summary->squared_norm, size) + summary->residual;
}

void append_initial_sums(Int8x4* codes, Size depth) {
  const Vector<Int8x4> offsets = Vector<Int8x4>(splat<std::uint8_t>(kOffset));
  for (Size first = 0; first < depth; first += kChunkDepth) {
    Vector<Int8x4> added{};
    for_each_vector<kLanes<Int8x4>>(min(kChunkDepth, depth - first), [&](Size i, Size count) {
      added = accumulate_products(added, offsets, load(codes + first + i, count));
    });
    using Wrapping = Vector<std::make_unsigned_t<Partial>>;
    const auto start =
        reduce<4 / sizeof(Partial)>(-Wrapping(added), [](auto a, auto b) { return a + b; });
    __builtin_memcpy(codes + depth + first / kChunkDepth, &start, sizeof(Int8x4));
  }
}

void pack_codes(Rows<const Int8x4> rows, Size depth, Int8x4* panel) {
  pack_panel(rows, depth, panel, [](Vector<Int8x4> v) {
    return Vector<Int8x4>(Vector<std::uint8_t>(v) + splat<std::uint8_t>(kOffset));
  });
}

template <Size TileRows = kTileRows>
void multiply_codes(Rows<const Int8x4> left, const Int8x4* panel, Size depth, Rows<Int8x4> out) {
  if constexpr (TileRows > 1) {
    if (left.count < TileRows) return multiply_codes<TileRows - 1>(left, panel, depth, out);
  }
  Vector<Int8x4> totals[TileRows][kPanelVectors] = {};
  for (Size first = 0; first < depth; first += kChunkDepth) {
    Vector<Int8x4> sums[TileRows][kPanelVectors];
    for_each_in_tile<TileRows>([&](Size i, Size j) {
      sums[i][j] = splat(left.data[i * left.stride + depth + first / kChunkDepth]);
    });
    add_products<Int8x4>(sums, left.data + first, left.stride, panel + first * kPanelRows<Int8x4>,
                         min(kChunkDepth, depth - first),
                         [](auto sum, auto a, auto b) { return accumulate_products(sum, a, b); });
    for_each_in_tile<TileRows>([&](Size i, Size j) { totals[i][j] += widen(sums[i][j]); });
  }
  for_each_in_tile<TileRows>(
      [&](Size i, Size j) { store(out.data + i * out.stride + j * kLanes<Int8x4>, totals[i][j]); });
}

}  // namespace
}  // namespace reidkit::simd
