// The search state of one query: candidates with distance bounds, and exact neighbors.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "simd/routines.hpp"

namespace reidkit {

// (exact squared distance, row): the natural order breaks ties by row.
using Neighbor = std::pair<double, Size>;

// The k smallest values pushed so far.
template <class Value>
class BoundedMaxHeap {
 public:
  explicit BoundedMaxHeap(Size k) : k_(k) { heap_.reserve(k); }
  bool is_full() const { return Size(heap_.size()) == k_; }
  const Value& top() const { return heap_.front(); }
  const std::vector<Value>& values() const { return heap_; }

  void push(Value value) {
    if (!is_full()) {
      heap_.push_back(value);
      if (is_full()) std::make_heap(heap_.begin(), heap_.end());
    } else if (value < top()) {
      std::pop_heap(heap_.begin(), heap_.end());
      heap_.back() = value;
      std::push_heap(heap_.begin(), heap_.end());
    }
  }

 private:
  Size k_;
  std::vector<Value> heap_;
};

class CandidateList {
 public:
  explicit CandidateList(Size k) : capacity_(256 + 16 * k), upper_bounds_(k), neighbors_(k) {}

  // No row farther than this can be among the k nearest.
  float threshold() const { return threshold_; }
  void update_threshold(float bound) { threshold_ = std::min(threshold_, bound); }

  void add(const simd::Candidate* candidates, Size count, Size first_row) {
    for (const simd::Candidate* c = candidates; c != candidates + count; ++c) {
      if (c->lower > threshold_) continue;
      pending_.push_back({c->lower, c->upper, first_row + c->index});
      if (c->upper > threshold_) continue;
      upper_bounds_.push(c->upper);
      if (upper_bounds_.is_full()) update_threshold(upper_bounds_.top());
    }
  }

  void add_exact(Neighbor neighbor) { neighbors_.push(neighbor); }

  // Whether too many candidates are pending, even after pruning those above the threshold.
  bool is_over_capacity() {
    if (Size(pending_.size()) < capacity_) return false;
    prune();
    return Size(pending_.size()) > capacity_ / 2;
  }

  // Computes exact distances of pending candidates, lowest bounds first. Returns their number.
  template <class Distance>
  Size refine_candidates(Distance distance) {
    prune();
    const auto partition_point =
        pending_.begin() + std::min(pending_.size(), upper_bounds_.values().size());
    std::nth_element(pending_.begin(), partition_point, pending_.end(),
                     [](const auto& a, const auto& b) { return a.lower < b.lower; });
    Size refined_count = 0;
    for (const simd::Candidate& candidate : pending_) {
      if (neighbors_.is_full() && candidate.lower > neighbors_.top().first) continue;
      neighbors_.push({distance(candidate.index), candidate.index});
      ++refined_count;
    }
    pending_.clear();
    if (neighbors_.is_full())
      update_threshold(std::nextafter(float(neighbors_.top().first), kInfinity));
    return refined_count;
  }

  const std::vector<Neighbor>& get_neighbors() const { return neighbors_.values(); }

 private:
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  void prune() {
    const auto exceeds_threshold = [&](const simd::Candidate& c) { return c.lower > threshold_; };
    pending_.erase(std::remove_if(pending_.begin(), pending_.end(), exceeds_threshold),
                   pending_.end());
  }

  Size capacity_;
  float threshold_ = kInfinity;
  BoundedMaxHeap<float> upper_bounds_;
  BoundedMaxHeap<Neighbor> neighbors_;
  std::vector<simd::Candidate> pending_;
};

}  // namespace reidkit
