// The lasso for a batch of signals. lasso_solver.hpp solves each one.
#include "coding/batch_loop.hpp"
#include "coding/dictionary.hpp"
#include "coding/lasso_solver.hpp"

namespace sparselens::detail {
namespace {

/// About eight passes over the atoms, each bound by memory.
constexpr double gram_rows_per_signal = 8 * 7;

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
template <class T, class W> class LassoWorker {
 public:
  LassoWorker(AtomsInUse<W> source, const LassoOptions& options, LassoResult<T>& result)
      : atoms_(source.atoms),
        options_(options),
        result_(result),
        penalty_(make_penalty()),
        solver_(source, penalty_, options.tol) {}

  void code(std::span<const UnitSignal<W>> signals, auto&& store, auto&& fail) {
    for (const UnitSignal<W>& signal : signals) {
      if (!solve(signal, store)) fail(signal);
    }
  }

 private:
  bool solve(const UnitSignal<W>& signal, auto&& store) {
    const Index row = signal.row;
    if (options_.max_error && signal.norm <= *options_.max_error) {
      result_.alpha[row] = infinity<double>;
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
      result_.alpha[row] = alpha * signal.norm / weight_scale_;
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
    result_.gap[row] = certificate.gap * signal.norm * signal.norm;
    store(signal, active.atoms.data(), active.codes.data(), active.size);
    return reached && certificate.meets(options_.tol);
  }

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

  const UnitAtoms<W>& atoms_;
  const LassoOptions& options_;
  LassoResult<T>& result_;
  double weight_scale_ = 1;  ///< Moved from the weights to alpha, to keep both in range.
  Penalty<W> penalty_;
  LassoSolver<W> solver_;
};

}  // namespace

template <class T>
LassoResult<T> solve_lasso(const AtomStore<T>& store, MatrixView<T> signals,
                           const LassoOptions& options, const Execution& execution) {
  check_signals(signals, store, options.mask);
  check_options(options, store.rows);
  LassoResult<T> result;
  result.gap.resize(signals.rows);
  if (options.max_error) result.alpha.resize(signals.rows);
  result.unconverged =
      code_signals<T>({store, signals, options, gram_rows_per_signal, options.alpha.has_value()},
                      result.codes, execution, [&]<class W>(AtomsInUse<W> source) {
                        return std::make_unique<LassoWorker<T, W>>(source, options, result);
                      });
  return result;
}

template decltype(solve_lasso<float>) solve_lasso<float>;
template decltype(solve_lasso<double>) solve_lasso<double>;

}  // namespace sparselens::detail
