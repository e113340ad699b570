// Sparse codes from measurements that are only known to lie in intervals.
//
// The model is the measurement plus Gaussian noise. The fit on a set of atoms maximises the
// probability of the intervals, by Newton's method, and the set improves as in subspace pursuit.
// The noise never falls below the uncertainty of the fit, which puts the codes near the centre of
// all those that agree with the intervals rather than at their edge.
#include <numbers>
#include <numeric>

#include "coding/codes.hpp"
#include "coding/dictionary.hpp"
#include "coding/omp_solver.hpp"
#include "detail/dense.hpp"
#include "detail/parallel.hpp"

namespace sparselens::detail {
namespace {

/// The uncertainty of a fitted measurement, over width * sqrt(atoms / measurements).
constexpr double fit_uncertainty = 0.25;

/// A standard normal variable, given that it lies between two bounds.
struct Truncated {
  double surprise, mean, variance;

  static Truncated between(double low, double high) {
    if (std::isinf(low) && std::isinf(high)) return {0, 0, 1};
    if (low + high < 0) {
      const Truncated mirrored = between(-high, -low);
      return {mirrored.surprise, -mirrored.mean, mirrored.variance};
    }
    constexpr double root_half = std::numbers::sqrt2 / 2,
                     peak = std::numbers::inv_sqrtpi * root_half;
    if (high - low < 1e-4) return {(low + high) * (low + high) / 8, (low + high) / 2, 0};
    if (low > 30) {
      const double share = -std::expm1(-low * (high - low));
      return {low * low / 2 + std::log(low / (peak * share)), std::min(low + 1 / low, high), 0};
    }
    const double mass = (std::erfc(low * root_half) - std::erfc(high * root_half)) / 2;
    const double at_low = peak * std::exp(-low * low / 2) / mass;
    const double at_high = peak * std::exp(-high * high / 2) / mass, mean = at_low - at_high;
    const double second = 1 + low * at_low - (at_high > 0 ? high * at_high : 0);
    return {-std::log(mass), mean, std::clamp(second - mean * mean, 0.0, 1.0)};
  }
};

struct Fit {
  std::vector<std::int32_t> atoms;
  std::vector<double> codes;
  double cost = 0;
};

class IntervalSolver {
 public:
  IntervalSolver(AtomsInUse<double> source, Index most)
      : atoms_(source.atoms),
        most_(most),
        m_(atoms_.features),
        batch_(source),
        start_(source, forward_rule(), nullptr),
        low_(m_),
        high_(m_),
        values_(m_),
        pull_(m_),
        stiffness_(m_),
        scores_(atoms_.padded) {}

  /// Returns the codes of the unit atoms.
  template <class T> Fit solve(Index row, const T* lower, const T* upper) {
    const double width = read(row, lower, upper);
    const Index first_row = 0;
    const UnitSignal<double>& signal =
        batch_.read(MatrixView<double>{values_.data(), 1, m_}, {}, {&first_row, 1})[0];
    const double norm = signal.norm;
    if (norm == 0 || most_ == 0) return {};
    start_.solve(signal, most_);
    Fit best{{start_.atoms(), start_.atoms() + start_.size()},
             {start_.codes(), start_.codes() + start_.size()}};
    for (Index i = 0; i < m_; ++i) {
      low_[i] /= norm;
      high_[i] /= norm;
    }

    const double share = double(most_) / double(m_);
    const double least_noise = std::max(fit_uncertainty * width / norm * std::sqrt(share), 1e-7);
    noise_ = std::max(std::sqrt(start_.residual_energy() / double(m_)), least_noise);
    for (int round = 0; round < 24; ++round) {
      optimise(best);
      const double noise = std::max(noise_ * std::sqrt(excess_energy()), least_noise);
      if (!improve_atoms(best) && std::abs(noise - noise_) < 0.03 * noise_) break;
      noise_ = noise;
    }
    for (double& code : best.codes) code *= norm;
    return best;
  }

  /// Whether the last signal's intervals said nothing of its scale.
  bool signs_only() const { return signs_only_; }

 private:
  static OmpOptions forward_rule() {
    OmpOptions options;
    options.rule = OmpRule::forward;
    return options;
  }

  /// Copies the intervals, puts a value inside each, and returns their typical width.
  template <class T> double read(Index row, const T* lower, const T* upper) {
    double widths = 0, closed = 0, edges = 0, open = 0;
    for (Index i = 0; i < m_; ++i) {
      const double low = low_[i] = lower[i], high = high_[i] = upper[i];
      if (!(low <= high) || low == infinity<double> || high == -infinity<double>) {
        refuse("lower and upper do not give an interval in row ", row, ", column ", i, ": ", low,
               " to ", high);
      }
      if (std::isfinite(high - low)) {
        widths += high - low;
        ++closed;
      } else if (std::isfinite(low) || std::isfinite(high)) {
        edges += std::abs(std::isfinite(low) ? low : high);
        ++open;
      }
    }
    signs_only_ = closed == 0 && edges == 0;
    const double width = signs_only_ ? 1 : closed > 0 ? widths / closed : 2 * edges / open;
    for (Index i = 0; i < m_; ++i) {
      const double low = std::isfinite(low_[i]) ? low_[i] : high_[i] - width;
      const double high = std::isfinite(high_[i]) ? high_[i] : low + width;
      values_[i] = std::isfinite(low) ? (low + high) / 2 : 0;
    }
    return width;
  }

  /// Sets the fit's cost, and each measurement's pull on it and stiffness, in units of the noise.
  void evaluate(Fit& fit) {
    std::fill(values_.begin(), values_.end(), 0.0);
    fit.cost = 0;
    for (std::size_t k = 0; k < fit.atoms.size(); ++k) {
      add_scaled(values_.data(), fit.codes[k], atoms_.atom(fit.atoms[k]), m_);
      fit.cost += ridge() * fit.codes[k] * fit.codes[k] / 2;
    }
    for (Index i = 0; i < m_; ++i) {
      const auto noise =
          Truncated::between((low_[i] - values_[i]) / noise_, (high_[i] - values_[i]) / noise_);
      fit.cost += noise.surprise;
      pull_[i] = noise.mean;
      stiffness_[i] = 1 - noise.variance;
    }
  }

  /// A broad Gaussian prior on the codes, which bounds them where the intervals do not.
  double ridge() const { return 1.5 * double(most_); }

  /// Fits the codes of the fit's atoms, and leaves it evaluated.
  void optimise(Fit& fit) {
    const Index size = std::ssize(fit.atoms);
    Matrix<double> hessian(size, size);
    std::vector<double> step(size), weighted(m_);
    evaluate(fit);
    for (int iteration = 0; iteration < 30 && size > 0; ++iteration) {
      for (Index k = 0; k < size; ++k) {
        const double* atom = atoms_.atom(fit.atoms[k]);
        for (Index i = 0; i < m_; ++i) weighted[i] = atom[i] * stiffness_[i] / (noise_ * noise_);
        for (Index j = k; j < size; ++j)
          hessian.row(k)[j] = dot(weighted.data(), atoms_.atom(fit.atoms[j]), m_);
        hessian.row(k)[k] += ridge() + 1e-12 * hessian.row(k)[k];
        step[k] = dot(atom, pull_.data(), m_) / noise_ - ridge() * fit.codes[k];
      }
      const std::vector<double> gradient = step;
      solve_positive_definite(hessian, step);
      if (!(dot(gradient.data(), step.data(), size) > 0.01)) return;
      const Fit before = fit;
      for (double length = 1; length == 1 || (fit.cost > before.cost && length > 1e-4);
           length /= 2) {
        for (Index k = 0; k < size; ++k) fit.codes[k] = before.codes[k] + length * step[k];
        evaluate(fit);
      }
    }
  }

  /// The factor by which the evaluated fit says that the noise's variance should change.
  double excess_energy() const {
    const double stiffness = std::reduce(stiffness_.begin(), stiffness_.end());
    const double freedom = std::max(stiffness - double(most_), 0.25 * stiffness);
    return freedom > 0 ? std::clamp(dot(pull_.data(), pull_.data(), m_) / freedom, 0.25, 4.0) : 1;
  }

  /// Adds the atoms that the evaluated fit pulls on most, refits, and keeps the largest codes.
  bool improve_atoms(Fit& best) {
    atoms_.correlate(pull_.data(), scores_.data());
    for (const auto atom : best.atoms) scores_[atom] = 0;
    Fit trial = best;
    for (Index added = 0; added < ceil_div(most_, 2); ++added) {
      const auto top = std::max_element(scores_.begin(), scores_.end(), smaller);
      if (*top == 0) break;
      trial.atoms.push_back(std::int32_t(top - scores_.begin()));
      trial.codes.push_back(0);
      *top = 0;
    }
    optimise(trial);
    while (std::ssize(trial.atoms) > most_) {
      const auto least = std::min_element(trial.codes.begin(), trial.codes.end(), smaller);
      trial.atoms.erase(trial.atoms.begin() + (least - trial.codes.begin()));
      trial.codes.erase(least);
    }
    if (trial.atoms == best.atoms) return false;
    optimise(trial);
    if (!(trial.cost < best.cost - 0.01)) return false;
    best = trial;
    return true;
  }

  static bool smaller(double a, double b) { return std::abs(a) < std::abs(b); }

  const UnitAtoms<double>& atoms_;
  Index most_, m_;
  SignalBatch<double> batch_;
  OmpSolver<double> start_;
  std::vector<double> low_, high_, values_, pull_, stiffness_, scores_;
  double noise_ = 1;
  bool signs_only_ = false;
};

}  // namespace

template <class T>
CsrMatrix<T> solve_quantised(const AtomStore<T>& store, MatrixView<T> lower, MatrixView<T> upper,
                             Index n_nonzero, const Execution& execution) {
  require_same_features("lower", lower, "dictionary", store);
  if (lower.rows != upper.rows || lower.cols != upper.cols) {
    refuse("lower has shape ", shape_of(lower), " but upper has shape ", shape_of(upper));
  }
  require_non_negative("n_nonzero", double(n_nonzero));
  const Index most = std::min({n_nonzero, lower.cols, store.rows});
  const auto source = store.template use<double>(lower.rows, 7 * double(most), execution);
  const double* inverse_norms = source.atoms.inverse_norms.data();

  CsrMatrix<T> codes;
  CodeCollector<T> collector(codes, lower.rows, store.rows);
  parallel_for(lower.rows, 16, execution, [&](Index first, Index last, int) {
    IntervalSolver solver(source, most);
    CodeChunk<T> chunk;
    chunk.reset(last - first);
    for (Index row = first; row < last; ++row) {
      const Fit fit = solver.solve(row, lower.row(row), upper.row(row));
      double norm = 0;
      for (std::size_t k = 0; k < fit.atoms.size(); ++k) {
        norm = std::hypot(norm, fit.codes[k] * inverse_norms[fit.atoms[k]]);
      }
      chunk.set(row - first, fit.atoms.data(), fit.codes.data(), std::ssize(fit.atoms),
                solver.signs_only() ? 1 / norm : 1, inverse_norms);
    }
    collector.add(first, chunk);
  });
  return codes;
}

template decltype(solve_quantised<float>) solve_quantised<float>;
template decltype(solve_quantised<double>) solve_quantised<double>;

}  // namespace sparselens::detail
