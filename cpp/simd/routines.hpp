// The inner loops of the core, as one table of functions for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

namespace reidkit {

using Size = std::ptrdiff_t;

// Approximate cost of streaming one value from memory, in the multiply-adds of a matrix product.
inline constexpr double kStreamCost = 16;

namespace simd {

// A product takes up to kTileRows rows on its left and one panel on its right. A panel holds
// `panel_rows` rows transposed: all of their first entries, then all of their second, and so on.
inline constexpr Size kTileRows = 6;

// Four signed 8-bit codes, the unit of the integer product.
using Int8x4 = std::int32_t;
inline constexpr Size kMaxQuantizedColumns = 65536;  // beyond this the integer sums could overflow
inline constexpr Size kMinChunkDepth = 16;  // codes are summed in chunks at least this long
// The limits on a code, and on the norm of 32 codes, that 16-bit accumulators need (quantized.hpp).
inline constexpr int kMaxNarrowCode = 90, kMaxNarrowNorm = 178;

inline constexpr float kMaxSquaredNorm = 1e36f;  // sums of a few such terms can't overflow
inline constexpr float kUnderflow = 1e-30f;      // exceeds all that subnormal squares can lose

template <class T>
struct Rows {
  T* data;
  Size count;
  Size stride;
};

// row - centre = scale * codes + residual
struct RowSummary {
  float squared_norm;  // NaN on float overflow, so that no bound excludes the row
  float norm_bound;    // bounds the norm of both the row and its approximation
  float residual;      // bounds the residual's norm
  float scale;         // before quantization, the largest magnitude
};

// The summaries of a panel-padded block of gallery rows, one array per field.
struct Summaries {
  const float *squared_norm, *norm_bound, *residual, *scale;
};

// One query against a block of gallery rows. The products are int32 or floats.
struct ProductBlock {
  const void* products;
  bool integer;
  Size count;
  RowSummary query;
  Summaries gallery;
  float rounding;  // bounds the rounding error, relative to the two squared norms
};

// The true squared distance to row `index` lies in [lower, upper].
struct Candidate {
  float lower, upper;
  Size index;
};

template <class T>
struct TypedRoutines {
  // These four sum in double precision.
  double (*dot)(const T* x, const T* y, Size size);
  double (*squared_distance)(const T* x, const T* y, Size size);
  double (*manhattan)(const T* x, const T* y, Size size);
  double (*chi_squared)(const T* x, const T* y, Size size);
  // Turns products into max(norm + norms - 2 product, 0). Returns whether any result is under
  // `cancellation` times the norms' sum or is not finite; those are marked by -1.
  bool (*finish_distances)(T* products, T norm, const T* norms, Size size, T cancellation);
  // out = exp(min(factor * x, 0))
  void (*exp)(const T* x, T factor, Size size, T* out);
  bool (*all_finite)(const T* x, Size size);
  bool (*any_nan)(const T* x, Size size);
  // counts[i] = the number of values of x that are at most limits[i].
  void (*count_at_most)(const T* x, Size size, const T* limits, Size limit_count, Size* counts);
  // out = x - centre, rounded to float.
  RowSummary (*centre_row)(const T* x, const T* centre, Size size, float* out);
};

struct FloatRoutines {
  // Packs `rows` into one panel, padded with zeros.
  void (*pack)(Rows<const float> rows, Size depth, float* panel);
  // out = left * panel^T, for the whole panel.
  void (*multiply)(Rows<const float> left, const float* panel, Size depth, Rows<float> out);
};

// All null if the instruction set has no 8-bit product.
struct CodeRoutines {
  // Writes the row's codes, padded with zeros to a multiple of 4, and completes its summary.
  void (*quantize)(const float* row, Size size, RowSummary* summary, Int8x4* codes);
  // Appends each chunk's initial accumulator value, which the left operand of `multiply` needs.
  void (*append_initial_sums)(Int8x4* codes, Size depth);
  void (*pack)(Rows<const Int8x4> rows, Size depth, Int8x4* panel);
  // out = left * panel^T, for the whole panel.
  void (*multiply)(Rows<const Int8x4> left, const Int8x4* panel, Size depth, Rows<Int8x4> out);
};

struct Routines {
  TypedRoutines<float> f32;
  TypedRoutines<double> f64;
  Size panel_rows;
  FloatRoutines floats;
  CodeRoutines codes;
  // An upper bound on the k-th smallest distance; infinite if k is too large for a cheap one.
  float (*bound_kth_distance)(const ProductBlock& block, Size k);
  // Writes the rows whose distance may be at most `threshold`, and returns their number.
  Size (*filter_candidates)(const ProductBlock& block, float threshold, Candidate* out);
  // The checksum of `count` 32-bit words.
  std::uint32_t (*compute_checksum)(const void* words, Size count);
};

}  // namespace simd
}  // namespace reidkit
