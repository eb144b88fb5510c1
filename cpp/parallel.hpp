// Parallel loops. Threads are joined after each loop, so none busy-waits or is lost in a fork.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "simd/routines.hpp"

namespace reidkit {

class Executor {
 public:
  // `poll` is called periodically on the constructing thread, and throws to cancel the work.
  explicit Executor(Size thread_count = 1, std::function<void()> poll = {});

  // The number of threads to use for a job of about `operations` multiply-adds.
  Size choose_thread_count(double operations) const;

  // Runs task(0) to task(count - 1), and rethrows the first exception of any of them.
  void run(Size count, double operations, const std::function<void(Size)>& task);

  // Runs task(first, last) over blocks that cover `rows` rows.
  void run_row_blocks(Size rows, double operations_per_row,
                      const std::function<void(Size, Size)>& task);

  // Long tasks call this regularly. It throws once the work is cancelled.
  void check_cancellation();

 private:
  using Clock = std::chrono::steady_clock;

  Size thread_count_;
  std::function<void()> poll_;
  std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point last_poll_ = Clock::now();
  std::atomic<bool> cancelled_{false};
};

}  // namespace reidkit
