#pragma once
#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "sparselens/matrix.hpp"
#include "sparselens/runtime.hpp"

namespace sparselens::detail {

/// Fills in the default number of threads.
Execution resolved(const Execution& execution);

using RangeTask = std::function<void(Index first, Index last, int thread)>;

/// Runs task on consecutive ranges of `grain` items. `thread` is below execution.n_threads.
/// If tasks throw, the exception of the earliest range is thrown again.
void parallel_for(Index count, Index grain, const Execution& execution, const RangeTask& task);

/// For work that cannot poll, such as Eigen's: runs it on a thread of its own, and polls here. If
/// that throws, the work is left to finish unheeded, so it must own all that it touches.
void run_while_polling(std::function<void()> work, const Execution& execution);

/// While it lives, this thread's parallel_for calls share its helpers rather than start their own.
/// It must end with the library call that made it, because a lasting pool would hang a forked
/// child.
class Team {
 public:
  explicit Team(int n_threads);
  Team(const Team&) = delete;
  ~Team();

  /// Runs work(0) here, and work(thread) on each helper that is free before that returns.
  void run(int n_threads, const std::function<void(int)>& work);

 private:
  void help(int thread);

  int n_threads_;
  Team* outer_;
  std::vector<std::thread> helpers_;
  std::atomic<const std::function<void(int)>*> work_{nullptr};
  std::atomic<int> round_{0}, busy_{0};
  std::atomic<bool> ending_{false};
};

}  // namespace sparselens::detail
