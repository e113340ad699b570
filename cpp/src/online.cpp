// Online dictionary learning (Mairal, Bach, Ponce and Sapiro, 2010).
#include "detail/learning.hpp"
#include "detail/parallel.hpp"
#include "detail/signals.hpp"
#include "kernels.hpp"
#include "solvers.hpp"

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

template <class T> class Online final : public OnlineLearner<T> {
 public:
  Online(MatrixView<T> signals, const OnlineOptions& options, LearnerState start,
         const Execution& execution)
      : signals_(signals),
        batch_size_(options.batch_size.value_or(std::max<Index>(512, 2 * options.n_atoms))),
        random_(options.seed),
        state_(std::move(start)) {
    check_training_signals(signals);
    require_positive("batch_size", batch_size_);
    require_non_negative("alpha", options.alpha);
    lasso_.alpha = options.alpha;
    lasso_.positive = options.positive;
    const Random draws = random_.stream(start_stream);
    prepare_state(state_, options.n_atoms, signals.cols, true, random_rows(signals, draws), draws,
                  execution);
  }

  const LearnerState& state() const override { return state_; }

  StepReport step(const Execution& execution) override {
    if (batch_size_ >= signals_.rows) return step_on(signals_, execution);
    if (batch_.rows == 0) batch_ = {batch_size_, signals_.cols};
    Random draws = random_.stream(state_.iteration).stream(batch_stream);
    for (Index i = 0; i < batch_size_; ++i) {
      std::copy_n(signals_.row(draws.below(signals_.rows)), signals_.cols, batch_.row(i));
    }
    return step_on(batch_.view(), execution);
  }

  StepReport step_on(MatrixView<T> batch, const Execution& requested) override {
    require_positive("the number of signals", batch.rows);
    const Execution execution = resolved(requested);
    Team team(execution.n_threads);
    const Matrix<T> atoms(state_.atoms.view());
    const AtomStore<T> store(atoms.view());
    const CsrMatrix<T> codes = solve_lasso(store, batch, lasso_, execution).codes;
    StepReport report =
        record_use(state_, codes, residual_energies(batch, codes, atoms.view(), execution));
    double penalty = 0;
    for (const T code : codes.values) penalty += std::abs(code);
    report.objective = report.error / 2 + *lasso_.alpha * penalty / double(batch.rows);

    const double power = forgetting(batch.rows, codes.cols);
    const double share = (power + 1) / (double(state_.iteration) + power + 1);
    blend_statistics(state_, codes, batch, share, execution);
    descend<T>(state_, execution);
    const Random draws = random_.stream(state_.iteration).stream(replacement_stream);
    report.replaced = replace_atoms(state_, patience * double(codes.cols),
                                    random_rows(batch, draws), draws, execution);
    ++state_.iteration;
    return report;
  }

 private:
  MatrixView<T> signals_;
  Index batch_size_;
  LassoOptions lasso_;
  Random random_;
  LearnerState state_;
  Matrix<T> batch_;
};

}  // namespace

template <class T>
std::unique_ptr<OnlineLearner<T>> make_online(MatrixView<T> signals, const OnlineOptions& options,
                                              LearnerState start, const Execution& execution) {
  return std::make_unique<Online<T>>(signals, options, std::move(start), execution);
}

template decltype(make_online<float>) make_online<float>;
template decltype(make_online<double>) make_online<double>;

}  // namespace sparselens::detail
