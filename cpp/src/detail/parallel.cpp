#include "detail/parallel.hpp"

#include <algorithm>
#include <chrono>
#include <exception>
#include <future>
#include <mutex>
#include <system_error>
#include <utility>

namespace sparselens::detail {

namespace {

thread_local Team* current_team = nullptr;

/// Waking a sleeping thread takes longer than most waits between two loops, so spin first.
void wait_for_change(const std::atomic<int>& value, int old) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(500);
  while (value == old && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  value.wait(old);
}

}  // namespace

Team::Team(int n_threads) : n_threads_(n_threads), outer_(std::exchange(current_team, this)) {}

Team::~Team() {
  current_team = outer_;
  ending_ = true;
  ++round_;
  round_.notify_all();
  for (auto& helper : helpers_) helper.join();
}

void Team::run(int n_threads, const std::function<void(int)>& work) {
  const std::function<void(int)> limited = [&](int thread) {
    if (thread < n_threads) work(thread);
  };
  work_ = &limited;
  ++round_;
  round_.notify_all();
  try {
    for (int thread = int(helpers_.size()) + 1; thread < std::min(n_threads, n_threads_);
         ++thread) {
      helpers_.emplace_back(&Team::help, this, thread);
    }
  } catch (const std::system_error&) {
    // The system has no more threads to give: those that started share the work.
  }
  // A loop inside a task needs a team of its own.
  current_team = nullptr;
  work(0);
  current_team = this;
  work_ = nullptr;
  for (int busy; (busy = busy_) > 0;) wait_for_change(busy_, busy);
}

void Team::help(int thread) {
  for (int round = round_; !ending_; round = round_) {
    ++busy_;
    if (const auto* work = work_.load()) (*work)(thread);
    --busy_;
    busy_.notify_one();
    wait_for_change(round_, round);
  }
}

void run_while_polling(std::function<void()> work, const Execution& execution) {
  if (!execution.poll) return work();
  std::packaged_task<void()> task(std::move(work));
  std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  while (done.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
    execution.poll();
  done.get();
}

void parallel_for(Index count, Index grain, const Execution& execution, const RangeTask& task) {
  std::atomic<Index> next{0};
  std::mutex failure_mutex;
  std::exception_ptr failure;
  Index failed_at = count;

  const auto work = [&](int thread) {
    for (Index first; (first = next.fetch_add(grain)) < count;) {
      try {
        if (thread == 0 && execution.poll) execution.poll();
        task(first, std::min(first + grain, count), thread);
      } catch (...) {
        next = count;
        const std::lock_guard lock(failure_mutex);
        if (first < failed_at) {
          failed_at = first;
          failure = std::current_exception();
        }
      }
    }
  };

  const int n_threads = int(std::min<Index>(execution.n_threads, (count + grain - 1) / grain));
  if (n_threads <= 1) {
    work(0);
  } else if (current_team) {
    current_team->run(n_threads, work);
  } else {
    Team(n_threads).run(n_threads, work);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace sparselens::detail
