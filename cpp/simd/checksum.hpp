// The checksum of stored rows. It belongs to the gallery format, and must never change.
#pragma once

#include "simd/vector.hpp"

namespace reidkit::simd {
namespace {

// The sum over i of mix(word[i] + (i + 1) * kStep), modulo 2^32. `mix` is a bijection, so every
// change within one word is detected. Unlike a CRC, the sum vectorizes on all instruction sets.
std::uint32_t compute_checksum(const void* words, Size count) {
  using Word = std::uint32_t;
  constexpr Word kStep = 0x9E3779B9, kMultiplier = 0x85EBCA6B;
  constexpr Size lanes = kLanes<Word>;
  const auto mix = [](auto value) {
    const auto product = (value ^ (value >> 16)) * kMultiplier;
    return product ^ (product >> 13);
  };
  const Word* source = static_cast<const Word*>(words);
  Vector<Word> sums{}, offsets{};
  for (Size lane = 0; lane < lanes; ++lane) offsets[lane] = Word(lane + 1) * kStep;
  Size i = 0;
  for (; i + lanes <= count; i += lanes, offsets += Word(lanes) * kStep)
    sums += mix(load(source + i) + offsets);
  Word sum = reduce_sum(sums);
  for (; i < count; ++i) {
    Word word;
    __builtin_memcpy(&word, source + i, sizeof word);
    sum += mix(word + Word(i + 1) * kStep);
  }
  return sum;
}

}  // namespace
}  // namespace reidkit::simd
