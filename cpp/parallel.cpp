#include "parallel.hpp"

#include <algorithm>
#include <exception>
#include <system_error>
#include <utility>
#include <vector>

namespace reidkit {
namespace {

constexpr double kOperationsPerThread = 4e6;  // below this, starting a thread costs more
constexpr double kOperationsPerBlock = 1e6;
constexpr std::chrono::milliseconds kPollInterval{50};

struct Cancelled {};

}  // namespace

Executor::Executor(Size thread_count, std::function<void()> poll)
    : thread_count_(std::max<Size>(thread_count, 1)), poll_(std::move(poll)) {}

Size Executor::choose_thread_count(double operations) const {
  return Size(std::clamp(operations / kOperationsPerThread, 1.0, double(thread_count_)));
}

void Executor::check_cancellation() {
  if (cancelled_) throw Cancelled{};
  if (!poll_ || std::this_thread::get_id() != owner_) return;
  if (Clock::now() - last_poll_ < kPollInterval) return;
  poll_();
  last_poll_ = Clock::now();
}

void Executor::run(Size count, double operations, const std::function<void(Size)>& task) {
  std::atomic<Size> next{0};
  std::exception_ptr failure;
  const auto work = [&] {
    try {
      for (Size i = next++; i < count; i = next++) {
        check_cancellation();
        task(i);
      }
    } catch (...) {
      if (!cancelled_.exchange(true)) failure = std::current_exception();
    }
  };

  const Size thread_count = std::min(count, choose_thread_count(operations));
  std::vector<std::thread> workers;
  workers.reserve(thread_count);
  try {
    for (Size i = 1; i < thread_count; ++i) workers.emplace_back(work);
  } catch (const std::system_error&) {
    // Thread creation failed. The threads that did start run all the tasks.
  }
  work();
  for (auto& worker : workers) worker.join();
  if (failure) std::rethrow_exception(failure);
}

void Executor::run_row_blocks(Size rows, double operations_per_row,
                              const std::function<void(Size, Size)>& task) {
  const Size block = 1 + Size(kOperationsPerBlock / (operations_per_row + 1));
  run((rows + block - 1) / block, rows * operations_per_row,
      [&](Size i) { task(i * block, std::min(rows, (i + 1) * block)); });
}

}  // namespace reidkit
