// Online dictionary learning (Mairal, Bach, Ponce and Sapiro, 2010).
#include "coding/dictionary.hpp"
#include "detail/dense.hpp"
#include "detail/parallel.hpp"
#include "kernels.hpp"
#include "learning/state.hpp"

namespace sparselens::detail {
namespace {

/// A batch weighs as its iteration to a power, so the early, poor codes are forgotten. With few
/// signals for each atom the power must be low, or the atoms would fit the last few batches.
double forgetting(Index signals, Index atoms) {
  return std::min(8.0, 0.8 * double(signals) / double(atoms));
}

/// One pass of coordinate descent over the atoms, on the running statistics. Atoms go in blocks, so
/// that nearly all the work is matrix products.
template <class T> void descend(LearnerState& state, const Execution& execution) {
  const Index count = state.atoms.rows, n = state.atoms.cols;
  const Matrix<T> gram(state.code_gram.view());
  // What the atoms explain of the statistics, kept up to date for the blocks still to come.
  Matrix<T> explained =
      PackedMatrix<T>(Matrix<T>(state.atoms.view()).view()).multiply(gram.view(), execution);
  constexpr Index block = 64;
  Matrix<T> moves(block, n);
  std::vector<double> atom(n);
  for (Index first = 0; first < count; first += block) {
    const Index last = std::min(first + block, count);
    for (Index k = first; k < last; ++k) {
      T* pulled = explained.row(k);
      for (Index j = first; j < k; ++j) add_scaled(pulled, gram.row(k)[j], moves.row(j - first), n);
      double* old = state.atoms.row(k);
      const double use = state.code_gram.row(k)[k], *wanted = state.code_signal.row(k);
      for (Index f = 0; f < n; ++f) atom[f] = use * old[f] + wanted[f] - pulled[f];
      const bool moved =
          use > 0 && copy_with_unit_norm("atoms", k, atom.data(), n, atom.data()) > 0;
      for (Index f = 0; f < n; ++f) moves.row(k - first)[f] = moved ? T(atom[f] - old[f]) : T{0};
      if (moved) std::copy(atom.begin(), atom.end(), old);
    }
    const PackedMatrix<T> packed(MatrixView<T>{moves.row(0), last - first, n});
    parallel_for(count - last, 96, execution, [&](Index begin, Index end, int) {
      Buffer<T> change((end - begin) * n);
      packed.multiply(gram.row(last + begin) + first, count, end - begin, change.data(), n);
      add_scaled(explained.row(last + begin), T{1}, change.data(), std::ssize(change));
    });
  }
}

/// Codes a batch, and blends it into the state's running means with weight `share`.
template <class T>
StepReport absorb(LearnerState& state, MatrixView<T> batch, const OnlineOptions& options,
                  double share, const Execution& execution) {
  require_positive("the number of signals", batch.rows);
  LassoOptions lasso;
  lasso.alpha = options.alpha;
  lasso.positive = options.positive;
  const Matrix<T> atoms(state.atoms.view());
  const CsrMatrix<T> codes = solve_lasso(AtomStore<T>(atoms.view()), batch, lasso, execution).codes;
  StepReport report =
      record_use(state, codes, residual_energies(batch, codes, atoms.view(), execution));
  double penalty = 0;
  for (const T code : codes.values) penalty += std::abs(code);
  report.objective = report.error / 2 + options.alpha * penalty / double(batch.rows);
  blend_statistics(state, codes, batch, share, execution);
  return report;
}

/// The part of the learner that does not depend on where its signals are.
template <class T> struct Schedule {
  Schedule(Index n_signals, const OnlineOptions& given, LearnerState start)
      : options(given),
        signals(n_signals),
        batch_size(given.batch_size.value_or(std::max<Index>(512, 2 * given.n_atoms))),
        state(std::move(start)) {
    require_positive("batch_size", batch_size);
    require_non_negative("alpha", options.alpha);
  }

  Random draws(std::int64_t iteration, Stream stream) const {
    return Random(options.seed).stream(iteration).stream(stream);
  }

  std::vector<Index> batch_rows(std::int64_t iteration) const {
    std::vector<Index> rows(std::min(batch_size, signals));
    Random random = draws(iteration, batch_stream);
    for (Index i = 0; i < std::ssize(rows); ++i)
      rows[i] = batch_size >= signals ? i : random.below(signals);
    return rows;
  }

  double share(Index batch) const {
    const double power = forgetting(batch, options.n_atoms);
    return (power + 1) / (double(state.iteration) + power + 1);
  }

  /// proposals(draws) gives the source of new atoms.
  void begin(Index features, auto&& proposals, const Execution& execution) {
    const Random random = Random(options.seed).stream(start_stream);
    prepare_state(state, options.n_atoms, features, true, proposals(random), random, execution);
  }

  /// Moves the atoms, once the running means hold the batch.
  void advance(StepReport& report, auto&& proposals, const Execution& execution) {
    descend<T>(state, execution);
    const Random random = draws(state.iteration, replacement_stream);
    report.replaced = replace_atoms(state, patience * double(options.n_atoms), proposals(random),
                                    random, execution);
    ++state.iteration;
  }

  OnlineOptions options;
  Index signals, batch_size;
  LearnerState state;
};

template <class T> class Online final : public OnlineLearner<T> {
 public:
  Online(MatrixView<T> signals, const OnlineOptions& options, LearnerState start,
         const Execution& execution)
      : signals_(signals), schedule_(signals.rows, options, std::move(start)) {
    check_training_signals(signals);
    schedule_.begin(
        signals.cols, [&](Random draws) { return random_rows(signals, draws); }, execution);
  }

  const LearnerState& state() const override { return schedule_.state; }

  StepReport step(const Execution& execution) override {
    if (schedule_.batch_size >= signals_.rows) return step_on(signals_, execution);
    if (batch_.rows == 0) batch_ = {schedule_.batch_size, signals_.cols};
    T* next = batch_.row(0);
    for (const Index row : schedule_.batch_rows(state().iteration))
      next = std::copy_n(signals_.row(row), signals_.cols, next);
    return step_on(batch_.view(), execution);
  }

  StepReport step_on(MatrixView<T> batch, const Execution& requested) override {
    const Execution execution = resolved(requested);
    Team team(execution.n_threads);
    StepReport report =
        absorb(schedule_.state, batch, schedule_.options, schedule_.share(batch.rows), execution);
    schedule_.advance(report, [&](Random draws) { return random_rows(batch, draws); }, execution);
    return report;
  }

 private:
  MatrixView<T> signals_;
  Schedule<T> schedule_;
  Matrix<T> batch_;
};

template <class T> class RemoteOnline final : public RemoteLearner {
 public:
  RemoteOnline(RemoteSignals<T> signals, const OnlineOptions& options, LearnerState start,
               const Execution& execution)
      : signals_(std::move(signals)), schedule_(signals_.rows, options, std::move(start)) {
    require_signals(signals_);
    schedule_.begin(
        signals_.cols, [&](Random draws) { return fetched_rows(nullptr, draws); }, execution);
  }

  const LearnerState& state() const override { return schedule_.state; }

  std::vector<Index> batch_rows(std::int64_t iteration) const override {
    return schedule_.batch_rows(iteration);
  }

  StepReport step(const Execution& requested) override {
    LearnerState& state = schedule_.state;
    const std::vector<Index> rows = batch_rows(state.iteration);
    BatchMeans means = signals_.means(rows, state.atoms);
    fit_or_make("the batch's code_gram", means.code_gram, state.atoms.rows, state.atoms.rows);
    fit_or_make("the batch's code_signal", means.code_signal, state.atoms.rows, state.atoms.cols);

    StepReport report{means.objective, means.error, means.nonzeros};
    for (Index k = 0; k < state.atoms.rows; ++k) {
      state.idle[k] = means.code_gram.row(k)[k] > 0 ? 0 : state.idle[k] + double(rows.size());
      report.unused += state.idle[k] > 0;
    }
    const auto blend = [share = schedule_.share(std::ssize(rows))](auto& running, const auto& add) {
      for (std::size_t i = 0; i < add.size(); ++i) running[i] += share * (add[i] - running[i]);
    };
    blend(state.code_gram.values, means.code_gram.values);
    blend(state.code_signal.values, means.code_signal.values);
    schedule_.advance(
        report, [&](Random draws) { return fetched_rows(&rows, draws); }, resolved(requested));
    return report;
  }

 private:
  /// What random_rows would propose of these rows, or of all. One fetch serves many proposals.
  AtomProposals fetched_rows(const std::vector<Index>* among, Random random) const {
    return [=, this, held = Matrix<T>(), first = Index{0}](Index n, double* atom) mutable {
      if (n >= first + held.rows) {
        std::vector<Index> rows(2 * schedule_.options.n_atoms);
        first = n;
        for (Index i = 0; i < std::ssize(rows); ++i) {
          const Index drawn = proposed_row(random, n + i, among ? among->size() : signals_.rows);
          rows[i] = among ? (*among)[drawn] : drawn;
        }
        held = signals_.fetch(rows);
        fit_or_make("the fetched signals", held, std::ssize(rows), signals_.cols);
        check_training_signals(held.view());
      }
      std::copy_n(held.row(n - first), held.cols, atom);
      return true;
    };
  }

  RemoteSignals<T> signals_;
  Schedule<T> schedule_;
};

}  // namespace

template <class T>
std::unique_ptr<OnlineLearner<T>> make_online(MatrixView<T> signals, const OnlineOptions& options,
                                              LearnerState start, const Execution& execution) {
  return std::make_unique<Online<T>>(signals, options, std::move(start), execution);
}

template <class T>
std::unique_ptr<RemoteLearner> make_remote_online(RemoteSignals<T> signals,
                                                  const OnlineOptions& options, LearnerState start,
                                                  const Execution& execution) {
  return std::make_unique<RemoteOnline<T>>(std::move(signals), options, std::move(start),
                                           execution);
}

template <class T>
BatchMeans batch_means(MatrixView<T> batch, MatrixView<double> atoms, const OnlineOptions& options,
                       const Execution& execution) {
  LearnerState state{0,
                     Matrix<double>(atoms),
                     {atoms.rows, atoms.rows},
                     {atoms.rows, atoms.cols},
                     std::vector<double>(atoms.rows)};
  const StepReport report = absorb(state, batch, options, 1, execution);
  return {std::move(state.code_gram), std::move(state.code_signal), report.objective, report.error,
          report.nonzeros};
}

template decltype(make_online<float>) make_online<float>;
template decltype(make_online<double>) make_online<double>;
template decltype(make_remote_online<float>) make_remote_online<float>;
template decltype(make_remote_online<double>) make_remote_online<double>;
template decltype(batch_means<float>) batch_means<float>;
template decltype(batch_means<double>) batch_means<double>;

}  // namespace sparselens::detail
