#include "ranking/rank_statistics.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "simd/dispatch.hpp"

namespace reidkit {
namespace {

constexpr Size kMaxSimdLimits = 256;  // with more, a binary search for each value is faster

// counts[i] = the number of values that are at most limits[i], for sorted limits.
template <class T>
void count_at_most(const T* values, Size size, const std::vector<T>& limits,
                   std::vector<Size>& counts) {
  counts.assign(limits.size() + 1, 0);
  if (Size(limits.size()) <= kMaxSimdLimits) {
    simd::get_typed_routines<T>().count_at_most(values, size, limits.data(), limits.size(),
                                                counts.data());
    return;
  }
  for (Size i = 0; i < size; ++i) {
    ++counts[std::lower_bound(limits.begin(), limits.end(), values[i]) - limits.begin()];
  }
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
}

}  // namespace

template <class T>
void compute_rank_statistics(ConstView<T> distances, Identities queries, Identities gallery,
                             View<double> out, Executor& executor) {
  const Size size = distances.cols();
  require(queries.ids.size() == distances.rows() && queries.cameras.size() == distances.rows() &&
              gallery.ids.size() == size && gallery.cameras.size() == size,
          "ids and cameras must match the shape of distances");
  std::vector<std::pair<std::int64_t, Size>> by_id(size);
  for (Size j = 0; j < size; ++j) by_id[j] = {gallery.ids[j], j};
  std::sort(by_id.begin(), by_id.end());

  executor.run_row_blocks(distances.rows(), 2 * kStreamCost * size, [&](Size first, Size last) {
    std::vector<T> matches, same_identity;
    std::vector<Size> total_counts, same_identity_counts;
    for (Size q = first; q < last; ++q) {
      const T* row = get_row(distances, q);
      require(!simd::get_typed_routines<T>().any_nan(row, size), "distances must not contain NaN");
      matches.clear();
      same_identity.clear();
      const std::pair<std::int64_t, Size> start{queries.ids[q], 0};
      for (auto it = std::lower_bound(by_id.begin(), by_id.end(), start);
           it != by_id.end() && it->first == start.first; ++it) {
        same_identity.push_back(row[it->second]);
        if (gallery.cameras[it->second] != queries.cameras[q]) matches.push_back(row[it->second]);
      }
      out.row(q).setZero();
      if (matches.empty()) continue;

      std::sort(matches.begin(), matches.end());
      count_at_most(row, size, matches, total_counts);
      count_at_most(same_identity.data(), same_identity.size(), matches, same_identity_counts);
      // True match i is preceded by i true matches and by every impostor that is no farther.
      const auto rank = [&](Size i) {
        return double(i + 1 + total_counts[i] - same_identity_counts[i]);
      };
      const Size count = matches.size();
      double precisions = 0;
      for (Size i = 0; i < count; ++i) precisions += (i + 1) / rank(i);
      out.row(q) << rank(0), precisions / count, count / rank(count - 1);
    }
  });
}

template void compute_rank_statistics(ConstView<float>, Identities, Identities, View<double>,
                                      Executor&);
template void compute_rank_statistics(ConstView<double>, Identities, Identities, View<double>,
                                      Executor&);

}  // namespace reidkit
