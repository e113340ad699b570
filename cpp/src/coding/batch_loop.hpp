// The loop around a solver of single signals: threads, batches and precision.
#pragma once
#include <atomic>
#include <numeric>
#include <optional>

#include "coding/codes.hpp"
#include "coding/signals.hpp"
#include "detail/parallel.hpp"

namespace sparselens::detail {

template <class T> struct CodingJob {
  const AtomStore<T>& store;
  MatrixView<T> signals;
  const CodingOptions& options;
  double direct_cost;  ///< Of a signal without a Gram matrix, in rows of making one.
  bool try_float;      ///< Solve float signals in float first, and failures again in double.
};

/// Codes every signal, and returns how many failed. make_solver(atoms) gives a thread its solver
/// in the atoms' precision. solver->code(signals, store, fail) calls fail(signal) for each failure,
/// and store(signal, atoms, codes, count) with the codes of unit atoms for the unit signal.
template <class T, class MakeSolver>
Index code_signals(const CodingJob<T>& job, CsrMatrix<T>& codes, const Execution& execution,
                   MakeSolver&& make_solver) {
  const Index count = job.signals.rows;
  const double cost = job.options.mask.data ? 0 : job.direct_cost;

  const auto make_tier = [&]<class W>(W) {
    struct alignas(64) Worker {
      std::optional<SignalBatch<W>> batch;
      decltype(make_solver(std::declval<AtomsInUse<W>>())) solver;
    };
    struct Tier {
      std::optional<AtomsInUse<W>> source;
      std::vector<Worker> workers;
    };
    return Tier{{}, std::vector<Worker>(execution.n_threads)};
  };
  auto fast = make_tier(T{});
  auto exact = make_tier(double{});
  std::mutex exact_mutex;
  const auto open_exact = [&](int thread) {
    const std::lock_guard lock(exact_mutex);
    if (!exact.source)
      exact.source.emplace(job.store.template use<double>(
          count, cost, thread ? Execution{execution.n_threads, {}} : execution));
  };
  if (sizeof(T) < sizeof(double) && job.try_float) {
    fast.source.emplace(job.store.template use<T>(count, cost, execution));
  } else {
    open_exact(0);
  }

  CodeCollector<T> collector(codes, count, job.store.rows);
  struct alignas(64) Task {
    std::vector<Index> rows;
    CodeChunk<T> chunk;
  };
  std::vector<Task> tasks(execution.n_threads);
  std::atomic<Index> failures{0};
  const Index grain = signals_per_task(count, job.store.rows, job.signals.cols);
  parallel_for(count, grain, execution, [&](Index first, Index last, int thread) {
    Task& task = tasks[thread];
    task.rows.resize(last - first);
    std::iota(task.rows.begin(), task.rows.end(), first);
    task.chunk.reset(last - first);

    // Leaves the rows that failed.
    const auto solve = [&](auto& tier) {
      auto& worker = tier.workers[thread];
      if (!worker.solver) {
        worker.batch.emplace(*tier.source);
        worker.solver = make_solver(*tier.source);
      }
      const auto signals = worker.batch->read(job.signals, job.options, task.rows);
      task.rows.clear();
      worker.solver->code(
          signals,
          [&](const auto& signal, const std::int32_t* atoms, const auto* values, Index size) {
            task.chunk.set(signal.row - first, atoms, values, size, signal.norm,
                           tier.source->atoms.inverse_norms.data());
          },
          [&](const auto& signal) { task.rows.push_back(signal.row); });
    };
    if (fast.source) solve(fast);
    if (!task.rows.empty()) {
      open_exact(thread);
      solve(exact);
      failures += std::ssize(task.rows);
    }
    collector.add(first, task.chunk);
  });
  return failures;
}

}  // namespace sparselens::detail
