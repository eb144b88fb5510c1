// The register-tiled micro-kernel of the search, which filters each tile while it is in cache.
#pragma once

#include "simd/vector.hpp"

namespace reidkit::simd {
namespace {

// A tile's sums fill three quarters of the registers: AVX-512 has 32, the others 16.
constexpr Size kPanelVectors = kVectorBytes == 64 ? 4 : 2;
template <class T>
constexpr Size kPanelRows = kPanelVectors * kLanes<T>;

// Transposes `rows` into `panel`, applying `transform` to each vector.
template <class T, class Transform>
void pack_panel(Rows<const T> rows, Size depth, T* panel, Transform transform) {
  constexpr Size lanes = kLanes<T>;
  for (Size first = 0; first < kPanelRows<T>; first += lanes) {
    for_each_vector<lanes>(depth, [&](Size k, Size count) __attribute__((always_inline)) {
      Vector<T> square[lanes];
#pragma GCC unroll 16
      for (Size i = 0; i < lanes; ++i) {
        const Size row = first + i;
        square[i] = row < rows.count ? transform(load(rows.data + row * rows.stride + k, count))
                                     : Vector<T>{};
      }
      transpose(square);
      for (Size i = 0; i < count; ++i) store(panel + (k + i) * kPanelRows<T> + first, square[i]);
    });
  }
}

void pack_floats(Rows<const float> rows, Size depth, float* panel) {
  pack_panel(rows, depth, panel, [](Vector<float> v) { return v; });
}

template <Size TileRows, class Step>
__attribute__((always_inline)) inline void for_each_in_tile(Step step) {
#pragma GCC unroll 6
  for (Size i = 0; i < TileRows; ++i) {
#pragma GCC unroll 4
    for (Size j = 0; j < kPanelVectors; ++j) step(i, j);
  }
}

// `add(sum, panel, left)` returns `sum` plus the product of the other two.
template <class T, Size TileRows, class Add>
__attribute__((always_inline)) inline void add_products(Vector<T> (&sums)[TileRows][kPanelVectors],
                                                        const T* left, Size stride, const T* panel,
                                                        Size depth, Add add) {
  for (Size k = 0; k < depth; ++k, panel += kPanelRows<T>) {
    Vector<T> right[kPanelVectors];
#pragma GCC unroll 4
    for (Size j = 0; j < kPanelVectors; ++j) right[j] = load(panel + j * kLanes<T>);
    for_each_in_tile<TileRows>([&](Size i, Size j) __attribute__((always_inline)) {
      sums[i][j] = add(sums[i][j], right[j], splat(left[i * stride + k]));
    });
  }
}

template <Size TileRows = kTileRows>
void multiply_floats(Rows<const float> left, const float* panel, Size depth, Rows<float> out) {
  if constexpr (TileRows > 1) {
    if (left.count < TileRows) return multiply_floats<TileRows - 1>(left, panel, depth, out);
  }
  Vector<float> sums[TileRows][kPanelVectors] = {};
  add_products<float>(sums, left.data, left.stride, panel, depth,
                      [](auto sum, auto a, auto b) { return sum + a * b; });
  for_each_in_tile<TileRows>([&](Size i, Size j) __attribute__((always_inline)) {
    store(out.data + i * out.stride + j * kLanes<float>, sums[i][j]);
  });
}

}  // namespace
}  // namespace reidkit::simd
