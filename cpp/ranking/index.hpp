// Exact nearest neighbours, faster than the float product.
//
// An approximate product (8-bit if the processor supports it, else float) gives rigorous bounds on
// each distance. Only rows whose lower bound is within the top k get an exact distance, in double
// precision, so the result equals that of brute force on any data.
#pragma once

#include <optional>
#include <vector>

#include "linalg/matrix.hpp"
#include "parallel.hpp"
#include "ranking/stored_rows.hpp"

namespace reidkit {

// Gallery rows, centred and packed for the product, with the summaries that bound its error.
template <class Entry>
struct PackedRows {
  PackedRows(Size rows = 0, Size depth = 0)
      : panels(rows * depth), squared_norm(rows), norm_bound(rows), residual(rows), scale(rows) {}
  simd::Summaries summaries(Size first) const {
    return {&squared_norm[first], &norm_bound[first], &residual[first], &scale[first]};
  }
  Buffer<Entry> panels;
  std::vector<float> squared_norm, norm_bound, residual, scale;
};

template <class T>
class Index {
 public:
  // The gallery must outlive the index, unchanged. `quantize` accelerates every search,
  // at the cost of one pass over the gallery and a quarter of its float32 size.
  Index(ConstView<T> gallery, bool quantize, Executor& executor);

  // Searches `stored.row_indices` in place, with no preprocessing; results index that list. A
  // checksum must follow each row of `gallery`. Every row is verified when it is read.
  Index(ConstView<T> gallery, const StoredRows& stored);

  // Fills each output row with the nearest gallery rows: nearest first, ties by index.
  void search(ConstView<T> queries, View<T> distances, View<std::int64_t> indices,
              Executor& executor) const;

  Size size() const { return stored_ ? stored_->row_indices.size() : gallery_.rows(); }

 private:
  class Scan;

  const T* read_row(Size index) const;
  simd::RowSummary read_stored_codes(Size index, simd::Int8x4* out) const;
  template <class Entry>
  Size depth() const;
  template <class Entry>
  simd::RowSummary encode(const T* row, float* scratch, Entry* out) const;
  template <class Entry>
  void pack(Size first, Size last, PackedRows<Entry>& out, Size out_first) const;

  const simd::Routines& simd_;  // fixed, because the packed layout depends on the instruction set
  ConstView<T> gallery_;
  std::optional<StoredRows> stored_;
  std::vector<T> centre_;
  bool is_quantized_;
  PackedRows<simd::Int8x4> codes_;
};

}  // namespace reidkit
