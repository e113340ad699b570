#include "detail/coding_loop.hpp"
#include "detail/omp_solver.hpp"
#include "solvers.hpp"

namespace sparselens::detail {
namespace {

template <class T, class W> class OmpWorker {
 public:
  OmpWorker(AtomsInUse<W> source, const OmpOptions& options, Index most, OmpResult<T>& result)
      : solver_(source, options), max_error_(options.max_error), most_(most), result_(result) {}

  bool code(const UnitSignal<W>& signal, Index row, auto&& store) {
    result_.error[row] = signal.norm;
    if (signal.norm <= max_error_.value_or(0)) return true;
    const double target = std::pow(max_error_.value_or(0) / signal.norm, 2);
    if (!solver_.solve(signal, most_, target)) return false;
    result_.error[row] *= std::sqrt(solver_.residual_energy());
    store(solver_.atoms(), solver_.codes(), solver_.size());
    // An exact fit meets any target. Whether a float fit is exact is left to double precision.
    return !max_error_ || solver_.residual_energy() <= target + 1e-24;
  }

 private:
  OmpSolver<W> solver_;
  std::optional<double> max_error_;
  Index most_;
  OmpResult<T>& result_;
};

}  // namespace

template <class T>
OmpResult<T> solve_omp(const AtomStore<T>& store, MatrixView<T> signals, const OmpOptions& options,
                       const Execution& execution) {
  check_signals(signals, store, options.mask);
  if (!options.n_nonzero && !options.max_error) refuse("give n_nonzero, max_error or both");
  require_non_negative("n_nonzero", double(options.n_nonzero.value_or(0)));
  require_non_negative("max_error", options.max_error.value_or(0));
  const Index most = std::min({options.n_nonzero.value_or(signals.cols), signals.cols, store.rows});

  OmpResult<T> result;
  result.error.resize(signals.rows);
  const double passes = double(options.n_nonzero ? most - 1 : std::min<Index>(most, 8));
  result.unconverged =
      code_signals<T>({store, signals, options, std::max(passes, 0.0), true}, result.codes,
                      execution, [&]<class W>(AtomsInUse<W> source) {
                        return std::make_unique<OmpWorker<T, W>>(source, options, most, result);
                      });
  return result;
}

template decltype(solve_omp<float>) solve_omp<float>;
template decltype(solve_omp<double>) solve_omp<double>;

}  // namespace sparselens::detail
