#include <atomic>
#include <numeric>

#include "detail/codes.hpp"
#include "detail/lasso_solver.hpp"
#include "detail/parallel.hpp"
#include "solvers.hpp"

namespace sparselens::detail {
namespace {

constexpr double passes_per_signal = 8;

void check_options(const LassoOptions& options, Index n_atoms) {
  if (options.alpha.has_value() == options.max_error.has_value()) {
    refuse("give exactly one of alpha and max_error");
  }
  require_non_negative("alpha", options.alpha.value_or(0));
  require_non_negative("max_error", options.max_error.value_or(0));
  require_non_negative("l2", options.l2);
  require_non_negative("tol", options.tol);
  if (!options.weights.empty() && std::ssize(options.weights) != n_atoms) {
    refuse("weights has ", options.weights.size(), " values but there are ", n_atoms, " atoms");
  }
  for (std::size_t j = 0; j < options.weights.size(); ++j) {
    if (!(options.weights[j] >= 0)) refuse("weights is negative or NaN at index ", j);
  }
}

/// One thread's solver in precision W, for signals of type T.
template <class T, class W> class Worker {
 public:
  Worker(AtomsInUse<W> source, const LassoOptions& options)
      : atoms_(source.atoms),
        options_(options),
        penalty_(make_penalty()),
        batch_(atoms_),
        solver_(source, penalty_, options.tol) {}

  /// Codes `rows`, and leaves there those that did not converge.
  void code(MatrixView<T> signals, std::vector<Index>& rows, Index first_row, CodeChunk<T>& chunk,
            LassoResult<T>& result) {
    batch_.read(signals, options_.mask, rows);
    Index failed = 0;
    for (Index i = 0; i < std::ssize(rows); ++i) {
      if (!code_one(batch_[i], rows[i], first_row, chunk, result)) rows[failed++] = rows[i];
    }
    rows.resize(failed);
  }

 private:
  Penalty<W> make_penalty() {
    const auto& inverse_norms = atoms_.inverse_norms;
    weight_scale_ = *std::max_element(inverse_norms.begin(), inverse_norms.end());
    Penalty<W> penalty{Buffer<W>(atoms_.padded, infinity<W>), Buffer<W>(atoms_.padded, W{0}),
                       options_.positive};
    for (Index j = 0; j < atoms_.count; ++j) {
      if (inverse_norms[j] == 0) continue;
      const double weight = options_.weights.empty() ? 1 : options_.weights[j];
      penalty.weights[j] = W(weight * (inverse_norms[j] / weight_scale_));
      penalty.ridge[j] = W(options_.l2 * inverse_norms[j] * inverse_norms[j]);
    }
    return penalty;
  }

  bool code_one(const UnitSignal<W>& signal, Index row, Index first_row, CodeChunk<T>& chunk,
                LassoResult<T>& result) {
    if (options_.max_error && signal.norm <= *options_.max_error) {
      result.alpha[row] = infinity<double>;
      return true;
    }
    if (signal.norm == 0) return true;

    solver_.start(signal);
    Certificate certificate;
    bool reached = true;
    if (options_.max_error) {
      const double target = std::pow(*options_.max_error / signal.norm, 2);
      double alpha = 0;
      certificate = solver_.solve_for_energy(target, alpha);
      result.alpha[row] = alpha * signal.norm / weight_scale_;
      reached = certificate.residual_energy <= target + 1e-14;
    } else {
      const double alpha = *options_.alpha * weight_scale_ / signal.norm;
      // Rounding alone would exceed the tolerance, so leave the signal to double precision.
      if (sizeof(W) == 4 && alpha * options_.tol < 8 * epsilon<W>) return false;
      certificate = solver_.solve(std::min(alpha, 1e30));
    }

    const auto& active = solver_.active();
    if constexpr (sizeof(T) < sizeof(W)) {
      double rounding = 0;
      for (Index i = 0; i < active.size; ++i) rounding += epsilon<T> * std::abs(active.codes[i]);
      certificate.gap += 0.125 * rounding * rounding;
    }
    result.gap[row] = certificate.gap * signal.norm * signal.norm;
    chunk.set(row - first_row, active.atoms.data(), active.codes.data(), active.size, signal.norm,
              atoms_.inverse_norms.data());
    return reached && certificate.meets(options_.tol);
  }

  const UnitAtoms<W>& atoms_;
  const LassoOptions& options_;
  double weight_scale_ = 1;  ///< Moved from the weights to alpha, to keep both in range.
  Penalty<W> penalty_;
  SignalBatch<W> batch_;
  LassoSolver<W> solver_;
};

template <class T> struct alignas(64) ThreadState {
  std::optional<Worker<T, float>> fast;
  std::optional<Worker<T, double>> exact;
  std::vector<Index> rows;
  CodeChunk<T> chunk;
};

}  // namespace

template <class T>
LassoResult<T> solve_lasso(const AtomStore<T>& store, MatrixView<T> signals,
                           const LassoOptions& options, const Execution& execution) {
  check_signals(signals, store.original(), options.mask);
  check_options(options, store.count());

  LassoResult<T> result;
  result.gap.resize(signals.rows);
  if (options.max_error) result.alpha.resize(signals.rows);
  CodeCollector<T> collector(result.codes, signals.rows, store.count());
  const double passes = options.mask.data ? 0 : passes_per_signal * double(signals.rows);
  const bool try_float = sizeof(T) == 4 && options.alpha;
  std::optional<AtomsInUse<float>> floats;
  std::optional<AtomsInUse<double>> doubles;
  std::once_flag doubles_made;
  const auto make_doubles = [&] { doubles.emplace(store.template use<double>(passes, execution)); };
  if constexpr (sizeof(T) == 4) {
    if (try_float) floats.emplace(store.template use<float>(passes, execution));
  }
  if (!try_float) std::call_once(doubles_made, make_doubles);

  std::vector<ThreadState<T>> threads(execution.n_threads);
  std::atomic<Index> unconverged{0};
  const Index grain = signals_per_task(signals.rows, store.count(), signals.cols);
  parallel_for(signals.rows, grain, execution, [&](Index first, Index last, int thread) {
    auto& [fast, exact, rows, chunk] = threads[thread];
    rows.resize(last - first);
    std::iota(rows.begin(), rows.end(), first);
    chunk.reset(last - first);
    if (floats) {
      if (!fast) fast.emplace(*floats, options);
      fast->code(signals, rows, first, chunk, result);
    }
    if (!rows.empty()) {
      std::call_once(doubles_made, make_doubles);
      if (!exact) exact.emplace(*doubles, options);
      exact->code(signals, rows, first, chunk, result);
    }
    unconverged += std::ssize(rows);
    collector.add(first, chunk);
  });
  result.unconverged = unconverged;
  return result;
}

template LassoResult<float> solve_lasso(const AtomStore<float>&, MatrixView<float>,
                                        const LassoOptions&, const Execution&);
template LassoResult<double> solve_lasso(const AtomStore<double>&, MatrixView<double>,
                                         const LassoOptions&, const Execution&);

}  // namespace sparselens::detail
