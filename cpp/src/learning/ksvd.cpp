// K-SVD (Aharon, Elad and Bruckstein, 2006), with the mutual incoherence of Bo, Ren and Fox (2013).
#include <utility>

#include "coding/dictionary.hpp"
#include "detail/dense.hpp"
#include "kernels.hpp"
#include "learning/ksvd_update.hpp"

namespace sparselens::detail {
namespace {

/// The estimated gain of a split is low, because it leaves out the recoding that follows.
constexpr double split_optimism = 2;

/// Moves atom k on the unit sphere to lower  weight * sum_j |atom . atom_j| - atom . pull.
/// `others` has the atoms, rounded. Cosines are linear in a step, so a trial needs no pass over
/// them.
template <class T>
void move_incoherently(Matrix<T>& others, Index k, double* atom, const double* pull,
                       double weight) {
  const Index n = others.cols, count = others.rows;
  std::fill_n(others.row(k), n, T{0});
  std::vector<T> direction(atom, atom + n), signs(count), push(n);
  std::vector<T> cosines(round_up(count, lanes<T>)), rates(cosines.size());
  multiply_rows(others.view(), direction.data(), cosines.data());
  double cost = -dot(atom, pull, n), along = 0;
  for (const T cosine : cosines) cost += weight * std::abs(cosine);

  std::vector<double> descent(n), trial(n);
  double length = 1 / std::max(std::sqrt(dot(pull, pull, n)), weight * std::sqrt(double(count)));
  bool moved = true;
  for (int attempt = 0; attempt < 6; ++attempt) {
    if (moved) {
      for (Index j = 0; j < count; ++j) {
        const T sign = std::copysign(T{1}, cosines[j]),
                change = sign - std::exchange(signs[j], sign);
        if (change != 0) add_scaled(push.data(), change, others.row(j), n);
      }
      std::copy_n(pull, n, descent.data());
      add_scaled(descent.data(), -weight, push.data(), n);
      add_scaled(descent.data(), -dot(atom, descent.data(), n), atom, n);
      along = copy_with_unit_norm("atoms", k, descent.data(), n, direction.data());
      multiply_rows(others.view(), direction.data(), rates.data());
    }
    std::copy_n(atom, n, trial.data());
    add_scaled(trial.data(), length, descent.data(), n);
    const double norm = copy_with_unit_norm("atoms", k, trial.data(), n, trial.data());
    const auto cosine_after = [&](Index j) {
      return (cosines[j] + length * along * rates[j]) / norm;
    };
    double next = -dot(trial.data(), pull, n);
    for (Index j = 0; j < count; ++j) next += weight * std::abs(cosine_after(j));
    // A gain within rounding would be taken on one processor and not on another.
    if ((moved = next < cost - 1e-10 * std::abs(cost))) {
      cost = next;
      for (Index j = 0; j < count; ++j) cosines[j] = T(cosine_after(j));
      std::copy(trial.begin(), trial.end(), atom);
    } else {
      length /= 3;
    }
  }
  std::copy_n(atom, n, others.row(k));
}

template <class T> class Ksvd final : public Learner {
 public:
  Ksvd(MatrixView<T> signals, const KsvdOptions& options, LearnerState start,
       const Execution& execution)
      : signals_(signals),
        incoherence_(options.incoherence),
        random_(options.seed),
        state_(std::move(start)) {
    check_training_signals(signals);
    require_positive("n_nonzero", options.n_nonzero);
    require_non_negative("incoherence", options.incoherence);
    omp_.n_nonzero = options.n_nonzero;
    omp_.max_error = options.max_error;
    omp_.rule = OmpRule::forward;
    energy_ = dot(signals.data, signals.data, signals.rows * signals.cols);
    const Random draws = random_.stream(start_stream);
    prepare_state(state_, options.n_atoms, signals.cols, false, random_rows(signals, draws), draws,
                  execution);
  }

  const LearnerState& state() const override { return state_; }

  StepReport step(const Execution& requested) override {
    const Execution execution = resolved(requested);
    Team team(execution.n_threads);
    Matrix<double>& atoms = state_.atoms;
    Matrix<T> rounded(atoms.view());
    auto [codes, energies, _] = solve_omp(AtomStore<T>(rounded.view()), signals_, omp_, execution);
    for (double& error : energies) error *= error;
    StepReport report = record_use(state_, codes, energies);

    const double weight =
        incoherence_ * energy_ / double(std::max<Index>(atoms.rows * (atoms.rows - 1), 1));
    report.objective = report.error + weight * total_coherence(execution) / double(signals_.rows);
    AtomSweep<T> sweep(signals_, codes, atoms, residuals_, execution);
    sweep.run(
        atoms,
        [&](Index k, const double* pull, double* atom) {
          if (weight > 0) return move_incoherently(rounded, k, atom, pull, weight);
          if (dot(pull, pull, atoms.cols) > 0)
            copy_with_unit_norm("atoms", k, pull, atoms.cols, atom);
        },
        execution);

    const Random draws = random_.stream(state_.iteration).stream(replacement_stream);
    if (weight == 0) report.replaced = split_atoms(sweep, energies, draws, execution);
    report.replaced += replace_atoms(state_, 1, worst_residuals(sweep, energies), draws, execution);
    ++state_.iteration;
    return report;
  }

 private:
  double total_coherence(const Execution& execution) const {
    if (incoherence_ == 0) return 0;
    double total = 0;
    for (const double cosine : gram_of_rows(state_.atoms.view(), execution).values)
      total += std::abs(cosine);
    return total - double(state_.atoms.rows);
  }

  AtomProposals worst_residuals(AtomSweep<T>& sweep, const std::vector<double>& energies) const {
    return [&, order = std::vector<Index>()](Index n, double* atom) mutable {
      if (order.empty()) order = worst_first(energies);
      if (n < signals_.rows) std::copy_n(sweep.residual(order[n]), signals_.cols, atom);
      return n < signals_.rows;
    };
  }

  /// K-SVD sticks where one atom serves for two, while another is all but spare. This splits the
  /// first along the main direction of its users' residuals, if that gains more than the second's
  /// loss would cost. Returns how many atoms were given up.
  Index split_atoms(AtomSweep<T>& sweep, const std::vector<double>& energies, Random random,
                    const Execution& execution) {
    Matrix<double>& atoms = state_.atoms;
    const Index count = atoms.rows, n = atoms.cols;
    const Matrix<double> cosines = gram_of_rows(atoms.view(), execution);
    std::vector<double> use(count), error(count), spareness(count);
    std::vector<Index> nearest(count);
    parallel_for(count, 64, execution, [&](Index first, Index last, int) {
      for (Index k = first; k < last; ++k) {
        double closest = 0, used = 0, missed = 0;
        sweep.for_users(k, [&](Index row, double code) {
          used += code * code;
          missed += energies[row];
        });
        for (Index j = 0; j < count; ++j) {
          const double cosine = j == k ? 0 : std::abs(cosines.row(k)[j]);
          if (cosine > closest) std::tie(closest, nearest[k]) = std::pair(cosine, j);
        }
        use[k] = used;
        error[k] = missed;
        spareness[k] = -used * (1 - closest * closest);
      }
    });

    const std::vector<Index> crowded = worst_first(error), spare = worst_first(spareness);
    std::vector<bool> touched(count);
    std::vector<T> direction(n), image(n);
    Index splits = 0;
    for (Index c = 0, s = 0; c < std::min(count, 2 + count / 32); ++c) {
      const Index k = crowded[c];
      while (s < count && (touched[spare[s]] || spare[s] == k)) ++s;
      if (s == count || touched[k] || use[k] == 0 ||
          split_optimism * error[k] <= -spareness[spare[s]])
        continue;
      std::generate(direction.begin(), direction.end(), [&] { return T(random.uniform() - 0.5); });
      double gain = 0;
      for (int iteration = 0; iteration < 4; ++iteration) {
        std::fill(image.begin(), image.end(), T{0});
        sweep.for_users(k, [&](Index row, T) {
          add_scaled(image.data(), vector_dot(sweep.residual(row), direction.data(), n),
                     sweep.residual(row), n);
        });
        gain = copy_with_unit_norm("atoms", k, image.data(), n, direction.data());
      }
      const Index given_up = spare[s];
      if (split_optimism * gain <= -spareness[given_up]) continue;
      const double spread = std::max(std::sqrt(gain / use[k]), 0.15);
      std::copy_n(atoms.row(k), n, atoms.row(given_up));
      for (const auto& [atom, sign] : {std::pair(k, 1), std::pair(given_up, -1)}) {
        add_scaled(atoms.row(atom), sign * spread, direction.data(), n);
        copy_with_unit_norm("atoms", atom, atoms.row(atom), n, atoms.row(atom));
        state_.idle[atom] = 0;
      }
      touched[k] = touched[given_up] = touched[nearest[given_up]] = true;
      ++splits;
    }
    return splits;
  }

  MatrixView<T> signals_;
  double incoherence_, energy_ = 0;
  OmpOptions omp_;
  Random random_;
  LearnerState state_;
  Buffer<T> residuals_;
};

}  // namespace

template <class T>
std::unique_ptr<Learner> make_ksvd(MatrixView<T> signals, const KsvdOptions& options,
                                   LearnerState start, const Execution& execution) {
  return std::make_unique<Ksvd<T>>(signals, options, std::move(start), execution);
}

template decltype(make_ksvd<float>) make_ksvd<float>;
template decltype(make_ksvd<double>) make_ksvd<double>;

}  // namespace sparselens::detail
