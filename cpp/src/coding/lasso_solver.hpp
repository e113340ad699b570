// The lasso for one signal, by Goldfarb and Idnani's active-set method on its dual.
//
// The codes in use are always optimal for their own atoms. Each round makes one pass over all
// the atoms, keeps the worst violator of each of a few interleaved groups, and then adds these
// candidates, best first, at a cost that does not depend on the size of the dictionary. An atom
// that depends on those in use pushes one of them out, so ties and repeats need no special case.
#pragma once
#include "coding/active_set.hpp"
#include "coding/signals.hpp"

namespace sparselens::detail {

/// The penalty on the codes of unit atoms, one entry an atom, padded.
template <class W> struct Penalty {
  Buffer<W> weights, ridge;
  bool positive;
};

/// For a signal of unit norm.
struct Certificate {
  double gap = 0, objective = 0, residual_energy = 0;

  bool meets(double tol) const { return gap <= tol * objective + 1e-12; }
};

template <class W> class LassoSolver {
 public:
  LassoSolver(AtomsInUse<W> source, const Penalty<W>& penalty, double tol)
      : atoms_(source.atoms),
        gram_(source.gram),
        penalty_(penalty),
        tol_(tol),
        open_weights_(penalty.weights),
        correlations_(atoms_.padded, W{0}) {
    if (!gram_) {
      residual_.resize(atoms_.features);
      candidate_columns_.resize(atoms_.features * n_candidates);
    }
  }

  const ActiveSet<W>& active() const { return active_; }

  void start(const UnitSignal<W>& signal) {
    for (Index i = 0; i < active_.size; ++i) reopen(active_.atoms[i]);
    active_.clear();
    signal_ = signal;
  }

  /// Solves from the present codes, which must be optimal for their own atoms at this alpha.
  Certificate solve(double alpha) {
    alpha_ = W(alpha);
    int refinements = 0;
    for (Index rounds = 64 + 8 * atoms_.count;; --rounds) {
      const W worst = scan();
      const W drift = measure_drift();
      noise_ = rounding_ + 2 * drift;
      if (worst > noise_ && rounds > 0 && add_candidates()) continue;
      const Certificate certificate = certify(worst);
      const bool settled = drift <= rounding_ || certificate.meets(1e-3 * tol_);
      if (settled || ++refinements > 3) return certificate;
      remove_slack();
    }
  }

  /// Finds the alpha whose residual has this energy. The energy is quadratic in alpha while the
  /// atoms in use stay the same, so each step is exact once they are the right ones.
  Certificate solve_for_energy(double target, double& alpha) {
    double highest = 0;
    for (Index j = 0; j < atoms_.count; ++j) {
      const W weight = penalty_.weights[j];
      if (weight > 0)
        highest = std::max<double>(highest, std::abs(signal_.correlations[j]) / weight);
    }
    if (highest == 0) highest = 1;
    const double lowest = 1e-11 * highest, margin = 1e-9 * target + 1e-15;
    double below = 0, above = infinity<double>;
    alpha = highest * std::max(0.5 * std::sqrt(target), 1e-3);
    for (int steps = 0;; ++steps) {
      const Certificate certificate = solve(alpha);
      const double excess = certificate.residual_energy - (target - margin);
      if (std::abs(excess) <= margin || steps == 200) return certificate;
      (excess > 0 ? above : below) = alpha;

      double next = alpha + alpha_change(excess);
      const bool stuck = excess > 0 ? alpha <= lowest : std::isinf(next);
      if (stuck || above - below <= 1e-14 * alpha) return certificate;
      if (!(next > below && next < above)) next = below > 0 ? std::sqrt(below * above) : 0;
      next = std::max({next, 0.1 * alpha, lowest});
      for (Index i = 0; i < active_.size; ++i) active_.slack[i] *= W(alpha - next);
      remove_slack();
      alpha = next;
    }
  }

 private:
  static constexpr int n_candidates = ActiveSet<W>::n_candidates;
  static constexpr int vectors = ActiveSet<W>::candidate_vectors;

  void reopen(Index atom) { open_weights_[atom] = penalty_.weights[atom]; }

  Vec<W> pull(Vec<W> correlations) const {
    return penalty_.positive ? correlations : magnitude<W>(correlations);
  }
  W pull(W correlation) const { return penalty_.positive ? correlation : std::abs(correlation); }

  /// Correlates the residual with every atom, picks the candidates, and returns the most by which
  /// an unused atom's correlation exceeds its bound.
  [[gnu::flatten]] W scan() {
    const W* start = signal_.correlations;
    Index rows = active_.size;
    if (!gram_ && rows > 0) {
      correlate_directly();
      start = correlations_.data();
      rows = 0;
    }
    Vec<W> worst[vectors];
    IntVec<W> group[vectors] = {};
    unroll<vectors>([&](int v) { worst[v] = splat(-infinity<W>); });
    constexpr int steps = std::max(1, 8 / vectors);
    for_each_run<W, steps, vectors>(atoms_.padded, [&](Index first, auto width) {
      Vec<W> sums[width()];
      unroll<width()>([&](int v) { sums[v] = load(start + first + v * lanes<W>); });
      accumulate_rows<width(), W>(
          sums, rows, [&](Index i) { return -active_.codes[i]; },
          [&](Index i) { return gram_ + active_.atoms[i] * atoms_.stride + first; });
      unroll<width()>([&](int v) {
        const Index at = first + v * lanes<W>;
        store(&correlations_[at], sums[v]);
        const Vec<W> excess = pull(sums[v]) - alpha_ * load(&open_weights_[at]);
        const auto worse = excess > worst[v % vectors];
        worst[v % vectors] = worse ? excess : worst[v % vectors];
        group[v % vectors] = worse ? splat(IntOf<W>(at)) : group[v % vectors];
      });
    });
    Vec<W> overall = worst[0];
    unroll<vectors>([&](int v) {
      store(candidates_ + v * lanes<W>, group[v] + lane_numbers<W>());
      // A group with no open atom offers a closed one, which must stay closed.
      store(closed_ + v * lanes<W>, worst[v] > -infinity<W> ? Vec<W>{} : splat(infinity<W>));
      overall = max_of(overall, worst[v]);
    });
    return lane_max(overall);
  }

  void correlate_directly() {
    const Index n = atoms_.features;
    std::copy_n(signal_.values, n, residual_.data());
    for (Index i = 0; i < active_.size; ++i) {
      add_scaled(residual_.data(), -active_.codes[i], atoms_.atom(active_.atoms[i]), n);
    }
    signal_.hide_unobserved(residual_.data(), n);
    atoms_.correlate(residual_.data(), correlations_.data());
  }

  /// Sets each active atom's slack to what rounding has added to its correlation.
  W measure_drift() {
    W drift = 0, total = 1;
    for (Index i = 0; i < active_.size; ++i) {
      const Index j = active_.atoms[i];
      active_.slack[i] = correlations_[j] - penalty_.ridge[j] * active_.codes[i] -
                         alpha_ * penalty_.weights[j] * active_.signs[i];
      drift = max_of(drift, std::abs(active_.slack[i]));
      total += std::abs(active_.codes[i]);
    }
    rounding_ = 3 * epsilon<W> * total;
    return drift;
  }

  /// Moves the codes until no slack is left, dropping those that reach zero on the way.
  void remove_slack() {
    while (active_.size > 0) {
      active_.solve_slack();
      W step = 1;
      const Index crossing = active_.first_crossing(step);
      active_.move_codes(step);
      if (crossing < 0) return;
      for (Index i = 0; i < active_.size; ++i) active_.slack[i] *= 1 - step;
      reopen(active_.atoms[crossing]);
      active_.drop(crossing);
    }
  }

  /// Inner products of an atom with the candidates.
  void candidate_products(Index atom, W* out) const {
    if (gram_) {
      const W* row = gram_ + atom * atoms_.stride;
      for (int c = 0; c < n_candidates; ++c) out[c] = row[candidates_[c]];
      return;
    }
    Vec<W> sums[vectors] = {};
    accumulate_rows<vectors, W>(
        sums, atoms_.features, [&](Index f) { return atoms_.atom(atom)[f]; },
        [&](Index f) { return &candidate_columns_[f * n_candidates]; });
    unroll<vectors>([&](int v) { store(out + v * lanes<W>, sums[v]); });
  }

  void load_candidates() {
    for (int c = 0; c < n_candidates; ++c) {
      const Index j = candidates_[c];
      candidate_correlations_[c] = correlations_[j];
      bounds_[c] = alpha_ * penalty_.weights[j];
      leftover_[c] = 1 + penalty_.ridge[j];
      if (gram_) continue;
      const W* atom = atoms_.atom(std::min(j, atoms_.count - 1));
      for (Index f = 0; f < atoms_.features; ++f) {
        const bool seen = !signal_.observed || signal_.observed[f];
        candidate_columns_[f * n_candidates + c] = seen ? atom[f] : W{0};
        if (!seen) leftover_[c] -= atom[f] * atom[f];
      }
    }
    products_.resize(active_.size * n_candidates);
    for (Index i = 0; i < active_.size; ++i) {
      candidate_products(active_.atoms[i], &products_[i * n_candidates]);
    }
    active_.set_candidates(products_.data());
    for (Index k = 0; k < active_.size; ++k) change_leftover(active_.direction(k), -1);
  }

  /// Keeps the energy of each candidate outside the active span, as a direction comes or goes.
  void change_leftover(const W* direction, W sign) {
    unroll<vectors>([&](int v) {
      const Vec<W> product = load(direction + v * lanes<W>);
      store(leftover_ + v * lanes<W>, load(leftover_ + v * lanes<W>) + sign * product * product);
    });
  }

  /// Returns whether the codes changed.
  bool add_candidates() {
    load_candidates();
    bool changed = false;
    for (;;) {
      ArgMax<W> best(n_candidates - 1);
      unroll<vectors>([&](int v) {
        const int at = v * lanes<W>;
        const Vec<W> excess =
            pull(load(candidate_correlations_ + at)) - load(bounds_ + at) - load(closed_ + at);
        const Vec<W> gain = excess * excess / max_of(load(leftover_ + at), splat(epsilon<W>));
        best.offer(excess > noise_ ? gain : Vec<W>{}, at);
      });
      const Index c = best.position();
      if (c < 0) return changed;
      changed |= add_candidate(c);
    }
  }

  /// Raises a candidate's code until its correlation meets its bound.
  bool add_candidate(Index c) {
    const Index atom = candidates_[c];
    const W ridge = penalty_.ridge[atom], sign = std::copysign(W{1}, candidate_correlations_[c]);
    W excess = std::abs(candidate_correlations_[c]) - bounds_[c], code = 0;
    alignas(64) W products[n_candidates];
    candidate_products(atom, products);
    unroll<vectors>([&](int v) {
      const auto chosen = lane_numbers<W>() + v * lanes<W> == IntOf<W>(c);
      store(closed_ + v * lanes<W>, chosen ? splat(infinity<W>) : load(closed_ + v * lanes<W>));
    });

    for (;;) {
      active_.combine([&](Index k) { return active_.direction(k)[c]; });
      W* outside = active_.combination.data();
      const W energy = products[c] + ridge - outside[c];
      const bool independent = energy > std::sqrt(epsilon<W>) || is_above_rounding(energy);
      const W inverse = 1 / (independent ? energy : epsilon<W> * epsilon<W>);
      W step = -sign * excess * inverse;
      const Index crossing = active_.first_crossing(step);
      if (crossing < 0 && !independent) return false;

      active_.move_codes(step);
      code -= step;
      unroll<vectors>([&](int v) {
        const int at = v * lanes<W>;
        const Vec<W> left = load(products + at) - load(outside + at);
        store(outside + at, left);
        store(candidate_correlations_ + at, load(candidate_correlations_ + at) + step * left);
        if (crossing < 0) store(leftover_ + at, load(leftover_ + at) - left * left * inverse);
      });
      if (crossing < 0) {
        const bool free = penalty_.weights[atom] * alpha_ == 0 && !penalty_.positive;
        active_.add(std::int32_t(atom), code, free ? W{0} : sign, std::sqrt(energy) * inverse);
        open_weights_[atom] = infinity<W>;
        // The next scan reads this row.
        for (Index j = 0; gram_ && j < atoms_.padded; j += 64 / sizeof(W))
          __builtin_prefetch(gram_ + atom * atoms_.stride + j, 0, 2);
        return true;
      }
      excess = max_of(excess - std::abs(step) * energy, W{0});
      reopen(active_.atoms[crossing]);
      active_.drop(crossing);
      change_leftover(active_.direction(active_.size), 1);
    }
  }

  /// Whether an atom's energy outside the span is more than the error of its projection.
  bool is_above_rounding(W energy) {
    const W* coefficients = active_.atom_combination();
    return energy > 32 * epsilon<W> * (1 + dot(coefficients, coefficients, active_.size));
  }

  /// The duality gap at the residual, shrunk until it is feasible. Call right after a scan.
  Certificate certify(W worst) const {
    double shrink = 1, explained = 0, penalty = 0, pulled = 0, ridge = 0, total = 0;
    for (Index i = 0; i < active_.size; ++i) {
      const Index j = active_.atoms[i];
      const double code = active_.codes[i], bound = double(alpha_) * penalty_.weights[j];
      const double correlation = bound * active_.signs[i] + active_.slack[i];
      if (bound > 0) shrink = std::min(shrink, bound / max_of(std::abs(correlation), bound));
      explained += code * signal_.correlations[j];
      penalty += bound * std::abs(code);
      pulled += code * correlation;
      ridge += penalty_.ridge[j] * code * code;
      total += std::abs(code);
    }
    for (Index j = 0; worst > 0 && j < atoms_.count; ++j) {
      const W bound = alpha_ * open_weights_[j], correlation = pull(correlations_[j]);
      // An unpenalised atom's bound of zero can only be met to within rounding.
      if (correlation > (bound > 0 ? bound : noise_)) {
        shrink = std::min(shrink, double(bound) / correlation);
      }
    }
    const double energy = std::max(1 - explained - pulled, 0.0);
    const double gap = 0.5 * energy * (1 - shrink) * (1 - shrink) + penalty - shrink * pulled;
    return {std::max(gap, 0.0) + rounding_ * total, 0.5 * energy + penalty, energy - ridge};
  }

  /// The change of alpha that removes `excess` from the residual's energy if the atoms in use
  /// stay. Leaves in each slack the rate at which its atom's bound moves with alpha.
  double alpha_change(double excess) {
    for (Index i = 0; i < active_.size; ++i) {
      active_.slack[i] = penalty_.weights[active_.atoms[i]] * active_.signs[i];
    }
    active_.solve_slack();
    double slope = 0, curvature = 0;
    for (Index i = 0; i < active_.size; ++i) {
      const double rate = active_.atom_combination()[i], ridge = penalty_.ridge[active_.atoms[i]];
      slope += rate * (alpha_ * active_.slack[i] + ridge * active_.codes[i]);
      curvature += rate * (active_.slack[i] - ridge * rate);
    }
    if (!(slope > 0)) return std::copysign(infinity<double>, -excess);
    return -excess / (slope + std::sqrt(std::max(slope * slope - curvature * excess, 0.0)));
  }

  const UnitAtoms<W>& atoms_;
  const W* gram_;
  const Penalty<W>& penalty_;
  double tol_;

  UnitSignal<W> signal_{};
  W alpha_ = 0;
  W rounding_ = 0;  ///< The error of a computed correlation.
  W noise_ = 0;     ///< The smallest excess over a bound that is taken as real.
  ActiveSet<W> active_;
  Buffer<W> open_weights_;  ///< The penalty's weights, but infinite for active atoms.
  Buffer<W> correlations_, products_, residual_, candidate_columns_;

  alignas(64) IntOf<W> candidates_[n_candidates];
  alignas(64) W candidate_correlations_[n_candidates], bounds_[n_candidates];
  alignas(64) W leftover_[n_candidates];
  alignas(64) W closed_[n_candidates];  ///< Infinite for a candidate that may not be added.
};

}  // namespace sparselens::detail
