// Gallery rows in their on-disk form, which is the same for every instruction set.
//
// Each embedding has a vector row (its floats) and a code row (a RowSummary, then its 8-bit codes,
// padded to a multiple of 4). Both consist of 32-bit words, the last of which is a checksum.
// Codes are not centred, so that a row depends on no other row and can be erased alone.
#pragma once

#include <string>

#include "linalg/matrix.hpp"
#include "parallel.hpp"

namespace reidkit {

using Word = std::uint32_t;

inline constexpr Size kSummaryWords = sizeof(simd::RowSummary) / sizeof(Word);

inline Size count_code_words(Size dimension) { return kSummaryWords + ceil_div(dimension, 4) + 1; }

struct ChecksumError : std::runtime_error {
  explicit ChecksumError(Size row)
      : std::runtime_error("row " + std::to_string(row) + " does not match its checksum") {}
};

// The rows that a search covers: `row_indices` of the vector rows and of `codes`.
struct StoredRows {
  ConstView<Word> codes;
  IndexVector row_indices;
};

// Throws unless the last of the `count` words of row `row` is the checksum of the others.
inline void verify_checksum(const simd::Routines& simd, const void* words, Size count, Size row) {
  Word expected;
  __builtin_memcpy(&expected, static_cast<const Word*>(words) + count - 1, sizeof expected);
  if (simd.compute_checksum(words, count - 1) != expected) throw ChecksumError(row);
}

// checksums[i] = the checksum of row i of `words`.
void compute_checksums(ConstView<Word> words, Word* checksums, Executor& executor);

// Writes the code row of each row of `embeddings`, including its checksum.
void encode_rows(ConstView<float> embeddings, View<Word> codes, Executor& executor);

}  // namespace reidkit
