// DLIS: dictionary learning for incoherent sampling (Tosic, Shroff and Berkner, 2013).
#include <numeric>

#include "coding/dictionary.hpp"
#include "detail/dense.hpp"
#include "detail/parallel.hpp"
#include "kernels.hpp"
#include "learning/state.hpp"

namespace sparselens::detail {
namespace {

/// Pull toward the last atoms, as a share of an atom's mean energy of use.
constexpr double stable_damping = 0.1, literal_damping = 1e-9;
/// A direction of the sensing matrix is left out if its signal is below this share of the noise.
constexpr double weakest_signal = 0.05;
/// Far below the sampling noise of a batch.
constexpr double step_tolerance = 1e-3;

void remove_mean(double* values, Index n) {
  const double mean = std::reduce(values, values + n) / double(n);
  for (Index i = 0; i < n; ++i) values[i] -= mean;
}

Matrix<double> damped_update(const LearnerState& state, const Spectrum& penalty, double delta,
                             double damping, double tolerance, const Execution& execution,
                             const Matrix<double>& pull = {}) {
  Matrix<double> gram = state.code_gram, right = state.code_signal;
  add_scaled(right.row(0), delta, pull.row(0), std::ssize(pull.values));
  for (Index k = 0; k < gram.rows; ++k) gram.row(k)[k] += damping;
  add_scaled(right.row(0), damping, state.atoms.row(0), std::ssize(right.values));
  return solve_sylvester(std::move(gram), penalty, delta, std::move(right), tolerance, execution);
}

void check_sensing(const char* name, const auto& rows, MatrixView<double> sensing) {
  if (sensing.rows < 1 || sensing.cols < 1)
    refuse("sensing is empty: it has shape ", shape_of(sensing));
  if (rows.cols != sensing.cols) {
    refuse(name, " has shape ", shape_of(rows), " and sensing has shape ", shape_of(sensing),
           ", but sensing must be (measurements, features), and signals and atoms are rows");
  }
  require_finite("sensing", sensing);
}

template <class T> class Dlis final : public Learner {
 public:
  Dlis(MatrixView<T> signals, MatrixView<double> sensing, const DlisOptions& options,
       LearnerState start, const Execution& execution)
      : signals_(signals),
        options_(options),
        random_(options.seed),
        state_(std::move(start)),
        batch_size_(options.batch_size.value_or(std::max<Index>(4 * options.n_atoms, 256))) {
    check_training_signals(signals);
    check_sensing("signals", signals, sensing);
    require_positive("batch_size", batch_size_);
    require_non_negative("delta", options.delta);
    require_non_negative("alpha", options.alpha.value_or(0));
    if (!(options.snr > -infinity<double>)) refuse("snr must be a number of dB; got ", options.snr);

    if (!(options.p >= 2 && options.p <= 16)) refuse("p must be from 2 to 16; got ", options.p);
    if (options.p > 2)
      sensing_ = options.literal ? Matrix<double>(sensing) : with_unit_rows("sensing", sensing);

    Random draws = random_.stream(start_stream);
    const AtomProposals proposals = [&](Index, double* atom) {
      if (options.literal) {
        std::generate_n(atom, signals.cols, [&] { return draws.uniform() - 0.5; });
      } else {
        read_signal(draws.below(signals.rows), atom);
      }
      return true;
    };
    prepare_state(state_, options.n_atoms, signals.cols, true, proposals, draws.stream(0),
                  execution);
    prepare_sensing(sensing, execution);
  }

  const LearnerState& state() const override { return state_; }

  StepReport step(const Execution& requested) override {
    const Execution execution = resolved(requested);
    Team team(execution.n_threads);
    const Random random = random_.stream(state_.iteration);
    draw_batch(random.stream(batch_stream), execution);
    const CsrMatrix<double> codes = infer(random, execution);

    const auto energies = residual_energies(batch_.view(), codes, state_.atoms.view(), execution);
    StepReport report = record_use(state_, codes, energies);
    const Bound bound = options_.p > 2 ? bound_penalty(execution) : Bound{penalty_norm(execution)};
    report.objective = report.error + delta_ * bound.penalty;

    // Weights that grow with the iteration forget the early, poor codes.
    const double share = options_.literal ? 1 : 2.0 / double(state_.iteration + 2);
    blend_statistics(state_, codes, batch_.view(), share, execution);
    update_atoms(bound, execution);
    if (!options_.literal) {
      // Any signals will do: the worst coded hold detail that the sensing matrix cannot see.
      const AtomProposals proposals = [&](Index n, double* atom) {
        if (n < batch_size_) std::copy_n(batch_.row(n), batch_.cols, atom);
        return n < batch_size_;
      };
      report.replaced = replace_atoms(state_, patience * double(options_.n_atoms), proposals,
                                      random.stream(replacement_stream), execution);
    }
    ++state_.iteration;
    return report;
  }

 private:
  /// The penalty, and a quadratic with its slope that stands in for it: curvature * (||D A^T||^2 -
  /// 2 <D, pull>).
  struct Bound {
    double penalty = 0, curvature = 1;
    Matrix<double> pull{};
  };

  Bound bound_penalty(const Execution& execution) const {
    Matrix<double> products = detail::row_products(state_.atoms.view(), sensing_.view(), execution);
    const double p = options_.p, count = double(products.values.size());
    const double peak = finite_peak("products", 0, products.row(0), Index(count));
    if (peak == 0) return {};
    double mean = 0;
    for (double& value : products.values) {
      const double share = std::abs(value) / peak, weight = std::pow(share, p - 2);
      mean += weight * share * share / count;
      value *= 1 - weight;
    }
    return {count * peak * peak * std::pow(mean, 2 / p), std::pow(mean, 2 / p - 1),
            product(products.view(), sensing_.view(), execution)};
  }

  void read_signal(Index row, double* out) const {
    std::copy_n(signals_.row(row), signals_.cols, out);
    if (!options_.literal) remove_mean(out, signals_.cols);
  }

  /// Sets the noise and the weights from the signals, and compresses the sensing matrix.
  void prepare_sensing(MatrixView<double> sensing, const Execution& execution) {
    const Index count = std::min<Index>(signals_.rows, 1024), n = signals_.cols;
    Matrix<double> sample(count, n);
    for (Index i = 0; i < count; ++i) {
      std::copy_n(signals_.row(i * signals_.rows / count), n, sample.row(i));
    }
    const auto rms = [](const Matrix<double>& m) {
      const Index size = std::ssize(m.values);
      return std::sqrt(dot(m.row(0), m.row(0), size) / double(size));
    };
    const double level = rms(sample);
    const double measured = rms(detail::row_products(sample.view(), sensing, execution));
    noise_ = measured * std::pow(10.0, -options_.snr / 20);
    // Without noise, code as if there were a little: at alpha = 0 nothing is sparse.
    const double assumed_noise = std::max(noise_, 1e-4 * measured);
    alpha_ = options_.alpha.value_or(level > 0 ? 3 * assumed_noise * assumed_noise / level : 1);
    delta_ = options_.delta * (options_.literal ? 1 : level * level);

    Spectrum seen;
    if (options_.literal) {
      penalty_ = seen = right_spectrum(sensing, execution);
    } else {
      const auto spectra = std::make_shared<std::array<Spectrum, 2>>();
      const std::array inputs{blind_to_mean(sensing), with_unit_rows("sensing", sensing)};
      const auto decompose = [spectra, inputs, n_threads = execution.n_threads] {
        parallel_for(2, 1, {n_threads, {}}, [&](Index k, Index, int) {
          (*spectra)[k] = right_spectrum(inputs[k].view(), {1, {}});
        });
      };
      run_while_polling(decompose, execution);
      seen = std::move((*spectra)[0]);
      penalty_ = std::move((*spectra)[1]);
      for (Index i = 0; i < count; ++i) remove_mean(sample.row(i), n);
      const double weakest = std::pow(weakest_signal * noise_ / rms(sample), 2);
      seen.truncate(std::min(1e-4 * seen.values[0], weakest));
      penalty_.truncate(1e-7 * penalty_.values[0]);
    }
    // White noise stays white in an orthonormal basis, so these rows measure as `sensing` does.
    for (Index i = 0; i < seen.vectors.rows; ++i) {
      const double gain = std::sqrt(std::max(seen.values[i], 0.0));
      std::for_each(seen.vectors.row(i), seen.vectors.row(i + 1), [&](double& v) { v *= gain; });
    }
    measure_ = PackedMatrix<double>::transposed(seen.vectors.view());
  }

  /// Fitting the mean freely is the same as ignoring what a constant signal would measure.
  static Matrix<double> blind_to_mean(MatrixView<double> sensing) {
    std::vector<double> flat(sensing.rows), seen(sensing.cols);
    for (Index i = 0; i < sensing.rows; ++i)
      flat[i] = std::reduce(sensing.row(i), sensing.row(i + 1));
    const double gain = copy_with_unit_norm("sensing", 0, flat.data(), sensing.rows, flat.data());
    Matrix<double> blind(sensing);
    const double energy = dot(sensing.data, sensing.data, sensing.rows * sensing.cols);
    if (gain * gain <= epsilon<double> * energy) return blind;
    for (Index i = 0; i < sensing.rows; ++i)
      add_scaled(seen.data(), flat[i], sensing.row(i), sensing.cols);
    for (Index i = 0; i < sensing.rows; ++i)
      add_scaled(blind.row(i), -flat[i], seen.data(), sensing.cols);
    return blind;
  }

  void draw_batch(Random random, const Execution& execution) {
    if (batch_.rows == 0) batch_ = {batch_size_, signals_.cols};
    parallel_for(batch_size_, ceil_div(1 << 18, batch_.cols), execution,
                 [&](Index first, Index last, int) {
                   for (Index i = first; i < last; ++i)
                     read_signal(random.stream(i).below(signals_.rows), batch_.row(i));
                 });
  }

  /// The paper's eq. 3, on freshly simulated measurements.
  CsrMatrix<double> infer(Random random, const Execution& execution) const {
    Matrix<double> measured = measure_.multiply(batch_.view(), execution);
    parallel_for(batch_size_, ceil_div(1 << 14, measured.cols), execution,
                 [&](Index first, Index last, int) {
                   for (Index i = first; i < last; ++i)
                     random.stream(i).add_normal(measured.row(i), measured.cols, noise_);
                 });
    LassoOptions lasso;
    lasso.alpha = alpha_;
    const AtomStore<double> store(measure_.multiply(state_.atoms.view(), execution).view());
    return solve_lasso(store, measured.view(), lasso, execution).codes;
  }

  double penalty_norm(const Execution& execution) const {
    if (delta_ == 0) return 0;
    const auto along =
        detail::row_products(penalty_.vectors.view(), state_.atoms.view(), execution);
    double norm = 0;
    for (Index i = 0; i < along.rows; ++i) {
      norm += penalty_.values[i] * dot(along.row(i), along.row(i), along.cols);
    }
    return norm;
  }

  /// The paper's eq. 5, then its normalisation.
  void update_atoms(const Bound& bound, const Execution& execution) {
    double use = 0;
    for (Index k = 0; k < options_.n_atoms; ++k) use += state_.code_gram.row(k)[k];
    if (!(use > 0)) return;
    const double damping =
        (options_.literal ? literal_damping : stable_damping) * use / double(options_.n_atoms);
    const auto updated = damped_update(state_, penalty_, delta_ * bound.curvature, damping,
                                       step_tolerance, execution, bound.pull);
    for (Index k = 0; k < updated.rows; ++k) {
      const bool vanished = !(dot(updated.row(k), updated.row(k), updated.cols) > 0);
      if (!vanished)
        copy_with_unit_norm("atoms", k, updated.row(k), updated.cols, state_.atoms.row(k));
    }
  }

  MatrixView<T> signals_;
  DlisOptions options_;
  Random random_;
  LearnerState state_;
  Index batch_size_;
  double noise_ = 0, alpha_ = 0, delta_ = 0;
  PackedMatrix<double> measure_;
  Spectrum penalty_;
  Matrix<double> batch_, sensing_;
};

/// A state whose statistics are those of the problem's one batch.
LearnerState state_of(const DlisProblem& problem, MatrixView<double> dictionary,
                      const Execution& execution) {
  const auto& [signals, codes, sensing, delta] = problem;
  require_positive("the number of signals", signals.rows);
  require_positive("the number of atoms", dictionary.rows);
  require_same_features("signals", signals, "dictionary", dictionary);
  check_sensing("signals", signals, sensing);
  if (codes.rows != signals.rows || codes.cols != dictionary.rows) {
    refuse("codes has shape ", shape_of(codes), " but there are ", signals.rows, " signals and ",
           dictionary.rows, " atoms");
  }
  require_finite("signals", signals);
  require_finite("codes", codes);
  require_finite("dictionary", dictionary);
  require_non_negative("delta", delta);

  Matrix<double> means = transpose(codes);
  for (double& value : means.values) value /= double(signals.rows);
  return {0,
          Matrix<double>(dictionary),
          product(means.view(), codes, execution),
          product(means.view(), signals, execution),
          {}};
}

}  // namespace

template <class T>
std::unique_ptr<Learner> make_dlis(MatrixView<T> signals, MatrixView<double> sensing,
                                   const DlisOptions& options, LearnerState start,
                                   const Execution& execution) {
  return std::make_unique<Dlis<T>>(signals, sensing, options, std::move(start), execution);
}

template std::unique_ptr<Learner> make_dlis(MatrixView<float>, MatrixView<double>,
                                            const DlisOptions&, LearnerState, const Execution&);
template std::unique_ptr<Learner> make_dlis(MatrixView<double>, MatrixView<double>,
                                            const DlisOptions&, LearnerState, const Execution&);

Matrix<double> dlis_gradient(const DlisProblem& problem, MatrixView<double> dictionary,
                             const Execution& execution) {
  const LearnerState state = state_of(problem, dictionary, execution);
  Matrix<double> gradient = product(state.code_gram.view(), dictionary, execution);
  const auto measured = detail::row_products(dictionary, problem.sensing, execution);
  const auto penalty = product(measured.view(), problem.sensing, execution);
  for (std::size_t i = 0; i < gradient.values.size(); ++i) {
    gradient.values[i] =
        2 * (gradient.values[i] - state.code_signal.values[i] + problem.delta * penalty.values[i]);
  }
  return gradient;
}

Matrix<double> dlis_update(const DlisProblem& problem, MatrixView<double> previous, double damping,
                           const Execution& execution) {
  require_non_negative("damping", damping);
  const LearnerState state = state_of(problem, previous, execution);
  return damped_update(state, right_spectrum(problem.sensing, execution), problem.delta, damping,
                       1e-13, execution);
}

double coherence(MatrixView<double> sensing, MatrixView<double> dictionary,
                 const Execution& execution) {
  check_sensing("dictionary", dictionary, sensing);
  const auto cosines = detail::row_products(with_unit_rows("dictionary", dictionary).view(),
                                            with_unit_rows("sensing", sensing).view(), execution);
  return std::min(1.0, finite_peak("cosines", 0, cosines.row(0), std::ssize(cosines.values)));
}

}  // namespace sparselens::detail
