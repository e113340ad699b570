// Orthogonal matching pursuit for a batch of signals. omp_solver.hpp solves each one.
#include "coding/batch_loop.hpp"
#include "coding/dictionary.hpp"
#include "coding/omp_solver.hpp"

namespace sparselens::detail {
namespace {

constexpr Index turns_with_gram = 2, most_turns = 12;

/// Several signals take turns. With a Gram matrix, one's work hides another's wait for its choice
/// and its row. Without one, their rows come from a single matrix product.
template <class T, class W> class OmpWorker {
 public:
  OmpWorker(AtomsInUse<W> source, const OmpOptions& options, Index most, OmpResult<T>& result)
      : source_(source), options_(options), most_(most), result_(result) {
    if (options.mask.data) squares_ = source.atoms.rows;
    for (W& value : squares_) value *= value;
  }

  void code(std::span<const UnitSignal<W>> signals, auto&& store, auto&& fail) {
    const Index turns = std::min<Index>(source_.gram         ? turns_with_gram
                                        : source_.transposed ? most_turns
                                                             : 1,
                                        signals.size());
    while (std::ssize(solvers_) < turns) solvers_.emplace_back(source_, options_, squares_.data());
    const UnitSignal<W>* next = signals.data();
    struct Turn {
      OmpSolver<W>* solver;
      const UnitSignal<W>* signal;
    } live[most_turns];
    for (Index t = 0; t < turns; ++t) live[t] = {&solvers_[t], nullptr};

    // Gives a solver new signals until it has an atom to add, or there are none.
    const auto refill = [&](Turn& turn) {
      while (!turn.signal || !turn.solver->choose()) {
        if (turn.signal && !finish(*turn.solver, *turn.signal, store)) fail(*turn.signal);
        for (turn.signal = nullptr; !turn.signal; ++next) {
          if (next == signals.data() + signals.size()) return false;
          result_.error[next->row] = next->norm;
          if (next->norm > options_.max_error.value_or(0)) turn.signal = next;
        }
        turn.solver->start(*turn.signal, most_, target_of(*turn.signal));
      }
      return true;
    };
    for (Index count = turns; count > 0;) {
      for (Index t = 0; t < count;) refill(live[t]) ? void(++t) : void(live[t] = live[--count]);
      const W* rows[most_turns];
      if (!source_.gram) make_rows(live, count, rows);
      const auto row = [&](Index t) {
        return source_.gram ? live[t].solver->stored_row() : rows[t];
      };
      for (Index t = 0; t < count; ++t)
        live[t].solver->advance(row(t), row(t + 1 < count ? t + 1 : 0));
    }
  }

 private:
  double target_of(const UnitSignal<W>& signal) const {
    const double share = options_.max_error.value_or(0) / signal.norm;
    return share * share;
  }

  bool finish(const OmpSolver<W>& solver, const UnitSignal<W>& signal, auto&& store) {
    if (!solver.is_sure()) return false;
    result_.error[signal.row] *= std::sqrt(solver.residual_energy());
    store(signal, solver.atoms(), solver.codes(), solver.size());
    // An exact fit meets any target. Whether a float fit is exact is left to double precision.
    return !options_.max_error || solver.residual_energy() <= target_of(signal) + 1e-24;
  }

  void make_rows(const auto* live, Index count, const W** rows) {
    const UnitAtoms<W>& atoms = source_.atoms;
    probes_.resize(solvers_.size() * atoms.features);
    rows_.resize(solvers_.size() * atoms.padded, W{0});
    Index needed = 0;
    for (Index t = 0; t < count; ++t) {
      rows[t] = &rows_[needed * atoms.padded];
      if (live[t].solver->needs_row())
        live[t].solver->write_probe(&probes_[needed++ * atoms.features]);
    }
    source_.correlate(probes_.data(), needed, rows_.data());
  }

  AtomsInUse<W> source_;
  const OmpOptions& options_;
  Index most_;
  OmpResult<T>& result_;
  Buffer<W> squares_, probes_, rows_;
  std::vector<OmpSolver<W>> solvers_;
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
  // A pass that several signals share is bound by arithmetic, and one of its own by memory.
  const double cost = 2 + 5 / double(std::max<Index>(signals.rows, 1));
  result.unconverged =
      code_signals<T>({store, signals, options, std::max(passes, 0.0) * cost, true}, result.codes,
                      execution, [&]<class W>(AtomsInUse<W> source) {
                        return std::make_unique<OmpWorker<T, W>>(source, options, most, result);
                      });
  return result;
}

template decltype(solve_omp<float>) solve_omp<float>;
template decltype(solve_omp<double>) solve_omp<double>;

}  // namespace sparselens::detail
