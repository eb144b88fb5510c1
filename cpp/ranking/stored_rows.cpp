#include "ranking/stored_rows.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "simd/dispatch.hpp"

namespace reidkit {
namespace {

// An upper bound, in float, on the norm of a vector whose sum of squares is `squares`.
float bound_norm(double squares) { return std::sqrt(squares + simd::kUnderflow) * (1 + 0x1p-20); }

// The smallest scale at which the 16-bit accumulators of simd/quantized.hpp can't overflow.
float choose_scale(const float* row, Size size) {
  double scale = simd::kUnderflow;
  for (Size first = 0; first < size; first += 4 * simd::kMinChunkDepth) {
    double squares[2] = {};
    for (Size i = first; i < std::min(size, first + 4 * simd::kMinChunkDepth); ++i) {
      squares[i / 2 % 2] += double(row[i]) * row[i];
      scale = std::max(scale, std::abs(row[i]) * (1.0 / simd::kMaxNarrowCode));
    }
    scale = std::max(scale, std::sqrt(std::max(squares[0], squares[1])) / simd::kMaxNarrowNorm);
  }
  return scale;
}

simd::RowSummary quantize_row(const float* row, Size size, std::int8_t* codes) {
  const float scale = choose_scale(row, size);
  const double inverse = 1.0 / scale;
  double squares = 0, residual_squares = 0;
  for (Size i = 0; i < size; ++i) {
    const double value = row[i];
    codes[i] = std::int8_t(value * inverse + std::copysign(0.5, value));
    const double residual = value - double(scale) * codes[i];
    squares += value * value;
    residual_squares += residual * residual;
  }
  if (squares >= simd::kMaxSquaredNorm) return {std::numeric_limits<float>::quiet_NaN(), 0, 0, 0};
  const float residual = bound_norm(residual_squares);
  return {float(squares), bound_norm(squares) + residual, residual, scale};
}

}  // namespace

void compute_checksums(ConstView<Word> words, Word* checksums, Executor& executor) {
  const auto compute_checksum = simd::get_routines().compute_checksum;
  executor.run_row_blocks(words.rows(), kStreamCost * words.cols(), [&](Size first, Size last) {
    for (Size i = first; i < last; ++i)
      checksums[i] = compute_checksum(get_row(words, i), words.cols());
  });
}

void encode_rows(ConstView<float> embeddings, View<Word> codes, Executor& executor) {
  const auto compute_checksum = simd::get_routines().compute_checksum;
  const Size size = embeddings.cols(), checksum_index = codes.cols() - 1;
  executor.run_row_blocks(embeddings.rows(), 4 * kStreamCost * size, [&](Size first, Size last) {
    for (Size i = first; i < last; ++i) {
      Word* words = get_row(codes, i);
      words[checksum_index - 1] = 0;  // the padding of the codes
      const auto summary = quantize_row(get_row(embeddings, i), size,
                                        reinterpret_cast<std::int8_t*>(words + kSummaryWords));
      std::memcpy(words, &summary, sizeof summary);
      words[checksum_index] = compute_checksum(words, checksum_index);
    }
  });
}

}  // namespace reidkit
