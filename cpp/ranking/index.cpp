#include "ranking/index.hpp"

#include <cstring>

#include "linalg/pairwise.hpp"
#include "ranking/candidate_list.hpp"
#include "simd/dispatch.hpp"

namespace reidkit {
namespace {

using simd::Int8x4;
using simd::kTileRows;

constexpr Size kBlockBytes = 256 * 1024;  // a block of packed gallery rows stays in the L2 cache
constexpr Size kTaskQueries = 512;        // queries that share one pass over the gallery
constexpr Size kMaxDirectQueries = 2;     // up to here, packing floats costs more than it saves
constexpr Size kProductsPerExactDistance = 32;  // float products that cost one exact distance
constexpr Size kPrefetchRows = 8;  // selected rows are not contiguous, which defeats the hardware

template <class Entry>
constexpr bool kIsInteger = std::is_same_v<Entry, Int8x4>;

bool supports_codes(const simd::Routines& simd, Size column_count) {
  return simd.codes.multiply && column_count <= simd::kMaxQuantizedColumns;
}

}  // namespace

// One block of queries against one range of the gallery.
template <class T>
class Index<T>::Scan {
 public:
  Scan(const Index& index, ConstView<T> queries, Size k, Executor& executor)
      : index_(index), queries_(queries), k_(k), executor_(executor) {
    candidate_lists_.reserve(queries.rows());
    for (Size q = 0; q < queries.rows(); ++q) candidate_lists_.emplace_back(k);
  }

  void run(Size first, Size last) {
    if (index_.is_quantized_ && k_ * kProductsPerExactDistance <= 2 * (last - first)) {
      first = filter_range<Int8x4>(first, last);
    }
    if (first < last && queries_.rows() > kMaxDirectQueries)
      first = filter_range<float>(first, last);
    for (Size row = first; row < last; ++row) {
      if (row % 4096 == 0) executor_.check_cancellation();
      for (Size q = 0; q < queries_.rows(); ++q)
        candidate_lists_[q].add_exact({compute_exact_distance(q, row), row});
    }
    for (Size q = 0; q < queries_.rows(); ++q) refine_candidates(q);
  }

  const std::vector<Neighbor>& get_neighbors(Size q) const {
    return candidate_lists_[q].get_neighbors();
  }

 private:
  double compute_exact_distance(Size q, Size row) const {
    const double distance =
        simd::get_typed_routines<T>(index_.simd_)
            .squared_distance(get_row(queries_, q), index_.read_row(row), queries_.cols());
    require(std::isfinite(distance),
            "squared distances must be finite: an input is not finite or too large");
    return distance;
  }

  Size refine_candidates(Size q) {
    return candidate_lists_[q].refine_candidates(
        [&](Size row) { return compute_exact_distance(q, row); });
  }

  // Filters the gallery rows in [first, last). Returns the end of the processed range, which is
  // before `last` if the 8-bit bounds prune too few rows to be faster than the float product.
  template <class Entry>
  Size filter_range(Size first, Size last) {
    constexpr bool integer = kIsInteger<Entry>;
    const simd::Routines& simd = index_.simd_;
    const Size panel_rows = simd.panel_rows, count = queries_.rows();
    const Size depth = index_.depth<Entry>();
    const Size block_size =
        round_up(std::min(std::clamp<Size>(kBlockBytes / (4 * depth + 1), 1, 1024), last - first),
                 panel_rows);
    const float rounding = (queries_.cols() + 32) * 0x1p-23f;

    Matrix<Entry> left(count, depth + (integer ? ceil_div(depth, simd::kMinChunkDepth) : 0));
    std::vector<simd::RowSummary> summaries(count);
    const Buffer<float> scratch(queries_.cols());
    for (Size q = 0; q < count; ++q) {
      summaries[q] = index_.encode(get_row(queries_, q), scratch.data(), get_row(left, q));
      if constexpr (integer) simd.codes.append_initial_sums(get_row(left, q), depth);
    }

    const bool is_prepacked = integer && !index_.stored_;
    PackedRows<Entry> block_rows(is_prepacked ? 0 : block_size, depth);
    const PackedRows<Entry>* packed = &block_rows;
    if constexpr (integer) packed = is_prepacked ? &index_.codes_ : packed;
    const Buffer<Entry> products(kTileRows * block_size);
    const Buffer<simd::Candidate> candidates(block_size);
    Size refined_count = 0;
    for (Size start = first; start < last; start += block_size) {
      executor_.check_cancellation();
      if (integer && refined_count * kProductsPerExactDistance > (start - first) * count)
        return start;
      const Size rows = std::min(block_size, last - start);
      const Size packed_start = is_prepacked ? start : 0;
      if (!is_prepacked) index_.pack(start, start + rows, block_rows, 0);
      const auto gallery = packed->summaries(packed_start);

      for (Size tile = 0; tile < count; tile += kTileRows) {
        const Size tile_rows = std::min(kTileRows, count - tile);
        for (Size j = 0; j < rows; j += panel_rows) {
          const simd::Rows<const Entry> in{get_row(left, tile), tile_rows, left.cols()};
          const simd::Rows<Entry> out{products.data() + j, tile_rows, block_size};
          const Entry* panel = packed->panels.data() + (packed_start + j) * depth;
          if constexpr (integer) {
            simd.codes.multiply(in, panel, depth, out);
          } else {
            simd.floats.multiply(in, panel, depth, out);
          }
        }
        for (Size q = tile; q < tile + tile_rows; ++q) {
          const Entry* row = products.data() + (q - tile) * block_size;
          const simd::ProductBlock block{row, integer, rows, summaries[q], gallery, rounding};
          CandidateList& candidate_list = candidate_lists_[q];
          if (start == first) candidate_list.update_threshold(simd.bound_kth_distance(block, k_));
          const Size candidate_count =
              simd.filter_candidates(block, candidate_list.threshold(), candidates.data());
          candidate_list.add(candidates.data(), candidate_count, start);
          if (candidate_list.is_over_capacity()) refined_count += refine_candidates(q);
        }
      }
    }
    return last;
  }

  const Index& index_;
  ConstView<T> queries_;
  Size k_;
  Executor& executor_;
  std::vector<CandidateList> candidate_lists_;
};

template <class T>
const T* Index<T>::read_row(Size index) const {
  if (!stored_) return get_row(gallery_, index);
  const Size row = stored_->row_indices[index];
  verify_checksum(simd_, get_row(gallery_, row), gallery_.cols() + 1, row);
  return get_row(gallery_, row);
}

template <class T>
simd::RowSummary Index<T>::read_stored_codes(Size index, Int8x4* out) const {
  const auto& [codes, row_indices] = *stored_;
  const Word* upcoming = get_row(codes, row_indices[std::min(index + kPrefetchRows, size() - 1)]);
  for (Size i = 0; i < std::min<Size>(codes.cols(), 128); i += 16) __builtin_prefetch(upcoming + i);
  const Word* words = get_row(codes, row_indices[index]);
  verify_checksum(simd_, words, codes.cols(), row_indices[index]);
  simd::RowSummary summary;
  std::memcpy(&summary, words, sizeof summary);
  std::memcpy(out, words + kSummaryWords, depth<Int8x4>() * sizeof(Int8x4));
  return summary;
}

template <class T>
template <class Entry>
Size Index<T>::depth() const {
  return kIsInteger<Entry> ? ceil_div(gallery_.cols(), 4) : gallery_.cols();
}

template <class T>
template <class Entry>
simd::RowSummary Index<T>::encode(const T* row, float* scratch, Entry* out) const {
  const auto centre_row = simd::get_typed_routines<T>(simd_).centre_row;
  if constexpr (kIsInteger<Entry>) {
    simd::RowSummary summary = centre_row(row, centre_.data(), gallery_.cols(), scratch);
    simd_.codes.quantize(scratch, gallery_.cols(), &summary, out);
    return summary;
  } else {
    return centre_row(row, centre_.data(), gallery_.cols(), out);
  }
}

template <class T>
template <class Entry>
void Index<T>::pack(Size first, Size last, PackedRows<Entry>& out, Size out_first) const {
  const Size panel_rows = simd_.panel_rows, entries = depth<Entry>();
  Matrix<Entry> encoded(panel_rows, entries);
  const Buffer<float> scratch(gallery_.cols());
  const auto read_encoded_row = [&](Size index, Entry* target) {
    if constexpr (kIsInteger<Entry>) {
      if (stored_) return read_stored_codes(index, target);
    }
    return encode(read_row(index), scratch.data(), target);
  };
  for (Size start = first; start < last; start += panel_rows) {
    const Size rows = std::min(panel_rows, last - start), target = out_first + start - first;
    for (Size i = 0; i < rows; ++i) {
      const auto summary = read_encoded_row(start + i, get_row(encoded, i));
      out.squared_norm[target + i] = summary.squared_norm;
      out.norm_bound[target + i] = summary.norm_bound;
      out.residual[target + i] = summary.residual;
      out.scale[target + i] = summary.scale;
    }
    Entry* panel = out.panels.data() + target * entries;
    if constexpr (kIsInteger<Entry>) {
      simd_.codes.pack({encoded.data(), rows, entries}, entries, panel);
    } else {
      simd_.floats.pack({encoded.data(), rows, entries}, entries, panel);
    }
  }
}

template <class T>
Index<T>::Index(ConstView<T> gallery, bool quantize, Executor& executor)
    : simd_(simd::get_routines()),
      gallery_(gallery),
      centre_(estimate_centre(gallery)),
      is_quantized_(quantize && supports_codes(simd_, gallery.cols())) {
  if (!is_quantized_) return;
  const Size panel_rows = simd_.panel_rows;
  codes_ = PackedRows<Int8x4>(round_up(size(), panel_rows), depth<Int8x4>());
  executor.run_row_blocks(ceil_div(size(), panel_rows), kStreamCost * panel_rows * gallery.cols(),
                          [&](Size first, Size last) {
                            const Size row = first * panel_rows;
                            pack(row, std::min(size(), last * panel_rows), codes_, row);
                          });
}

template <class T>
Index<T>::Index(ConstView<T> gallery, const StoredRows& stored)
    : simd_(simd::get_routines()),
      gallery_(gallery),
      stored_(stored),
      centre_(gallery.cols()),
      is_quantized_(supports_codes(simd_, gallery.cols())) {
  require(stored.codes.rows() == gallery.rows() &&
              stored.codes.cols() == count_code_words(gallery.cols()),
          "codes must have one code row for each vector row");
  require(size() == 0 || (stored.row_indices.minCoeff() >= 0 &&
                          stored.row_indices.maxCoeff() < gallery.rows()),
          "row_indices must be in the range of the stored rows");
}

template <class T>
void Index<T>::search(ConstView<T> queries, View<T> distances, View<std::int64_t> indices,
                      Executor& executor) const {
  const Size count = queries.rows(), k = distances.cols();
  require(queries.cols() == gallery_.cols(),
          "queries and gallery must have the same number of columns");
  require(k <= size(), "k must not exceed the gallery size");
  if (count == 0 || k == 0) return;

  // Partition the queries among the threads or, if there are too few queries, the gallery.
  const double operations = (count + kStreamCost) * size() * (gallery_.cols() + kStreamCost);
  const Size thread_count = executor.choose_thread_count(operations);
  const bool is_sharded = count < 8 * kTileRows * thread_count;
  const Size blocks = round_up(ceil_div(count, kTaskQueries), is_sharded ? 1 : thread_count);
  const Size block_rows = round_up(ceil_div(count, blocks), kTileRows);
  const Size shard_rows =
      round_up(ceil_div(size(), is_sharded ? thread_count : 1), simd_.panel_rows);
  const Size shard_count = ceil_div(size(), shard_rows);

  const auto write_result = [&](Size q, std::vector<Neighbor>& neighbors) {
    require(Size(neighbors.size()) >= k, "the queries or the gallery changed during the search");
    std::sort(neighbors.begin(), neighbors.end());
    for (Size j = 0; j < k; ++j) std::tie(distances(q, j), indices(q, j)) = neighbors[j];
  };
  std::vector<std::vector<Neighbor>> partial(shard_count > 1 ? count * shard_count : 0);
  executor.run(ceil_div(count, block_rows) * shard_count, operations, [&](Size task) {
    const Size first = task / shard_count * block_rows, shard_index = task % shard_count;
    const Size rows = std::min(block_rows, count - first);
    Scan scan(*this, get_block(queries, first, 0, rows, queries.cols()), k, executor);
    scan.run(shard_index * shard_rows, std::min(size(), (shard_index + 1) * shard_rows));
    std::vector<Neighbor> neighbors;
    for (Size q = 0; q < rows; ++q) {
      if (shard_count > 1) {
        partial[(first + q) * shard_count + shard_index] = scan.get_neighbors(q);
      } else {
        write_result(first + q, neighbors = scan.get_neighbors(q));
      }
    }
  });
  for (Size q = 0; shard_count > 1 && q < count; ++q) {
    std::vector<Neighbor> neighbors;
    for (Size shard_index = 0; shard_index < shard_count; ++shard_index) {
      const auto& shard_neighbors = partial[q * shard_count + shard_index];
      neighbors.insert(neighbors.end(), shard_neighbors.begin(), shard_neighbors.end());
    }
    write_result(q, neighbors);
  }
}

template class Index<float>;
template class Index<double>;

}  // namespace reidkit
