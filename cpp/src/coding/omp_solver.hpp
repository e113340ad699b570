// Orthogonal matching pursuit for one signal.
//
// Each chosen atom is orthogonalised against the earlier ones, and kept only as its inner products
// with all the atoms. One pass then makes that row, updates every correlation and finds the next
// atom; the codes need a single back-substitution at the end. The caller drives the steps, so that
// several signals can take turns.
#pragma once
#include "coding/signals.hpp"

namespace sparselens::detail {

template <class W> class OmpSolver {
 public:
  /// With a mask, `squares` holds those of the atoms' values.
  OmpSolver(AtomsInUse<W> source, const OmpOptions& options, const W* squares)
      : atoms_(source.atoms),
        squares_(squares),
        gram_(source.gram),
        forward_(options.rule == OmpRule::forward),
        positive_(options.positive),
        correlations_(atoms_.padded),
        leftover_(atoms_.padded),
        row_(atoms_.padded, W{0}),
        residual_(atoms_.features) {}

  Index size() const { return size_; }
  const std::int32_t* atoms() const { return chosen_.data(); }
  const W* codes() const { return codes_.data(); }
  double residual_energy() const { return energy_; }

  /// Whether this precision was high enough to be sure of the result.
  bool is_sure() const { return sure_; }

  void start(const UnitSignal<W>& signal, Index most, double target) {
    signal_ = signal;
    most_ = most;
    target_ = target;
    budget_ = 4 * most + 64;
    sure_ = true;
    if (signal.observed) find_observed_scales();
    next_ = restart();
  }

  /// Settles on the next atom. Returns false, with the codes found, once there are `most`, the
  /// residual's energy is at most `target`, or no atom helps.
  bool choose() {
    while (size_ < most_ && energy_ > target_ && budget_-- > 0) {
      if (next_ < 0 || !(std::abs(correlations_[next_]) > noise_)) break;
      outside_ = energy_outside(next_);
      sure_ = !is_float || (energy_ >= least_energy && outside_ >= W(2e-3));
      if (!sure_) return false;
      if (!is_chosen(next_) && (outside_ >= W(1e-6) || is_above_rounding(outside_))) return true;
      // Its correlation is only rounding.
      correlations_[next_] = 0;
      next_ = sweep<false>(correlations_.data(), nullptr, 0, 0, 0);
    }
    find_codes();
    for (Index i = 0; signal_.observed && i < size_; ++i) codes_[i] *= scales_[chosen_[i]];
    return false;
  }

  /// Whether advance() needs the chosen atom's products with all the atoms.
  bool needs_row() const { return positive_ || size_ + 1 < most_; }
  const W* stored_row() const { return gram_ + std::max<Index>(next_, 0) * atoms_.stride; }

  /// Without a Gram matrix, writes the values whose products with the atoms give that row.
  void write_probe(W* out) const { write_probe(next_, out); }

  /// Adds the chosen atom, and meanwhile fetches `ahead`, a row that is needed soon.
  void advance(const W* row, const W* ahead) {
    ahead_ = ahead;
    next_ = add(next_, outside_, needs_row() ? row : nullptr);
    if (positive_) next_ = keep_positive(next_);
    if (energy_ < least_energy) measure_residual();
  }

  /// All the steps, for a signal that has no others to take turns with.
  void solve(const UnitSignal<W>& signal, Index most) {
    for (start(signal, most, 0); choose();) advance(row_of(next_), correlations_.data());
  }

 private:
  static constexpr bool is_float = sizeof(W) == 4;
  /// Below this energy, subtracting from one loses too many digits.
  static constexpr double least_energy = is_float ? 1e-3 : 1e-8;
  /// Added to the forward rule's divisor. It is above the rounding of that, so that ties go to the
  /// most distinct atom.
  static constexpr W leftover_floor = is_float ? W(2e-6) : W(1e-12);

  W* direction(Index k) { return &directions_[k * atoms_.stride]; }
  W* factor_row(Index k) { return &factor_[k * (k + 1) / 2]; }

  /// Under a mask, each atom has a new norm.
  void find_observed_scales() {
    scales_.resize(atoms_.padded, W{0});
    std::copy_n(signal_.observed, atoms_.features, residual_.data());
    multiply_rows<W>({squares_, atoms_.count, atoms_.features}, residual_.data(), scales_.data());
    for (W& scale : scales_)
      scale = scale > std::numeric_limits<W>::min() ? 1 / std::sqrt(scale) : 0;
  }

  /// Empties the support and returns the first choice.
  Index restart() {
    size_ = 0;
    energy_ = 1;
    noise_ = 8 * epsilon<W>;
    if (forward_) std::fill(leftover_.begin(), leftover_.end(), 1 + leftover_floor);
    if (!signal_.observed) return sweep<false>(signal_.correlations, nullptr, 0, 0, 0);
    for (Index j = 0; j < atoms_.padded; ++j)
      correlations_[j] = signal_.correlations[j] * scales_[j];
    return sweep<false>(correlations_.data(), nullptr, 0, 0, 0);
  }

  /// Writes the atom's row of the Cholesky factor, and returns its energy outside the span.
  W energy_outside(Index atom) {
    if (size_ >= std::ssize(chosen_)) {
      const Index capacity = size_ + 16;
      directions_.resize(capacity * atoms_.stride);
      factor_.resize(capacity * (capacity + 1) / 2);
      chosen_.resize(capacity);
      for (auto* values : {&projections_, &codes_, &feasible_}) values->resize(capacity);
    }
    W* factor = factor_row(size_);
    W outside = 1;
    for (Index k = 0; k < size_; ++k) {
      factor[k] = direction(k)[atom];
      outside -= factor[k] * factor[k];
    }
    return outside;
  }

  /// Returns the next choice, if it is given the row for that.
  Index add(Index atom, W outside, const W* row) {
    const W scale = 1 / std::sqrt(outside), projection = correlations_[atom] * scale;
    factor_row(size_)[size_] = scale;
    chosen_[size_] = std::int32_t(atom);
    projections_[size_] = projection;
    feasible_[size_] = 0;
    energy_ -= double(projection) * projection;
    noise_ += 4 * epsilon<W> * std::abs(projection) * scale;
    const Index k = size_++;
    if (!row) return -1;
    if (signal_.observed) {
      for (Index j = 0; j < atoms_.padded; ++j) row_[j] = row[j] * scales_[j];
      row = row_.data();
    }
    return sweep<true>(correlations_.data(), row, k, scale, projection);
  }

  void write_probe(Index atom, W* out) const {
    const W* values = atoms_.atom(atom);
    if (!signal_.observed) return void(std::copy_n(values, atoms_.features, out));
    for (Index f = 0; f < atoms_.features; ++f) {
      out[f] = signal_.observed[f] ? values[f] * scales_[atom] : W{0};
    }
  }

  const W* row_of(Index atom) {
    if (gram_) return gram_ + atom * atoms_.stride;
    write_probe(atom, residual_.data());
    atoms_.correlate(residual_.data(), row_.data());
    return row_.data();
  }

  template <bool Update> Index sweep(const W* from, const W* gram, Index k, W scale, W projection) {
    return forward_ && size_ > 0 ? sweep<Update, true>(from, gram, k, scale, projection)
                                 : sweep<Update, false>(from, gram, k, scale, projection);
  }

  /// Returns the best atom, or -1. With Update, first makes direction k and takes it out.
  template <bool Update, bool Forward>
  [[gnu::flatten]] Index sweep(const W* from, const W* gram, Index k, W scale, W projection) {
    const Index stride = atoms_.stride;
    const W* factor = Update ? factor_row(k) : nullptr;
    W *directions = directions_.data(), *correlations = correlations_.data(),
      *leftover = leftover_.data();
    const W* ahead = ahead_;
    const Vec<W> least = splat(positive_ ? 0 : -infinity<W>);
    Vec<W> best{};
    IntVec<W> best_at{};
    for_each_run<W, 8>(round_up(atoms_.count, lanes<W>), [&](Index first, auto width) {
      Vec<W> sums[width()], divisors[width()];
      if constexpr (Update) {
        unroll<width()>([&](int v) { sums[v] = load(gram + first + v * lanes<W>); });
        accumulate_rows<width(), W>(
            sums, k, [&](Index i) { return -factor[i]; },
            [&](Index i) { return directions + i * stride + first; });
      }
      unroll<width()>([&](int v) {
        const Index at = first + v * lanes<W>;
        Vec<W> correlation = load(from + at), left = Forward ? load(leftover + at) : Vec<W>{};
        if constexpr (Update) {
          if (v * vector_bytes % 64 == 0) __builtin_prefetch(ahead + at);
          const Vec<W> product = scale * sums[v];
          store(directions + k * stride + at, product);
          correlation -= projection * product;
          if constexpr (Forward) store(leftover + at, left -= product * product);
        }
        store(correlations + at, correlation);
        sums[v] = max_of(correlation, least) * max_of(correlation, least);
        divisors[v] = max_of(left, splat(leftover_floor));
      });
      // A tournament, because one running maximum would be a long chain of dependent steps.
      IntVec<W> places[width()];
      unroll<width()>([&](int v) { places[v] = splat(IntOf<W>(v * lanes<W>)); });
      unroll<3>([&](auto round) {
        unroll<width()>([&](auto v) {
          constexpr int rival = v() + (1 << round());
          if constexpr (v() % (2 << round()) == 0 && rival < width()) {
            // A score is a ratio, but two products are quicker than a division.
            const auto wins = Forward ? sums[rival] * divisors[v] > sums[v] * divisors[rival]
                                      : sums[rival] > sums[v];
            places[v] = wins ? places[rival] : places[v];
            sums[v] = wins ? sums[rival] : sums[v];
            divisors[v] = wins ? divisors[rival] : divisors[v];
          }
        });
      });
      if constexpr (Forward) sums[0] /= divisors[0];
      best_at = sums[0] > best ? places[0] + IntOf<W>(first) : best_at;
      best = max_of(best, sums[0]);
    });
    const W top = lane_max(best);
    const IntVec<W> none = splat(std::numeric_limits<IntOf<W>>::min());
    return top > 0 ? -lane_max(best == top ? -(best_at + lane_numbers<W>()) : none) : -1;
  }

  /// The coefficients, on the chosen atoms, of a vector with these parts along their directions.
  void back_substitute(const W* parts, W* coefficients) {
    std::copy_n(parts, size_, coefficients);
    for (Index k = size_ - 1; k >= 0; --k) {
      const W* factor = factor_row(k);
      const W value = coefficients[k] *= factor[k];
      for (Index i = 0; i < k; ++i) coefficients[i] -= value * factor[i];
    }
  }
  void find_codes() { back_substitute(projections_.data(), codes_.data()); }

  /// With many features, rounding can make an atom seem to lie outside a span that holds it.
  bool is_chosen(Index atom) const {
    return std::find(chosen_.data(), chosen_.data() + size_, atom) != chosen_.data() + size_;
  }

  /// Whether the next atom's energy outside the span is more than the error of its projection.
  bool is_above_rounding(W outside) {
    back_substitute(factor_row(size_), codes_.data());
    return outside > 32 * epsilon<W> * (1 + dot(codes_.data(), codes_.data(), size_));
  }

  /// Lawson and Hanson's step: moves from the last positive codes toward the least-squares ones,
  /// and drops the atom that reaches zero first, until none does. Returns the next choice.
  Index keep_positive(Index next) {
    for (;;) {
      find_codes();
      W step = 1;
      Index dropped = -1;
      for (Index i = 0; i < size_; ++i) {
        if (codes_[i] > 0) continue;
        const W reach = feasible_[i] > 0 ? feasible_[i] / (feasible_[i] - codes_[i]) : W{0};
        if (reach <= step) std::tie(step, dropped) = std::pair(reach, i);
      }
      for (Index i = 0; i < size_; ++i) feasible_[i] += step * (codes_[i] - feasible_[i]);
      if (dropped < 0) return next;

      const Index count = size_;
      next = restart();
      for (Index i = 0; i < count; ++i) {
        if (i == dropped) continue;
        const W kept = feasible_[i];
        next = add(chosen_[i], energy_outside(chosen_[i]), row_of(chosen_[i]));
        feasible_[size_ - 1] = kept;
      }
    }
  }

  void measure_residual() {
    find_codes();
    const Index n = atoms_.features;
    std::copy_n(signal_.values, n, residual_.data());
    for (Index i = 0; i < size_; ++i) {
      const W scale = signal_.observed ? scales_[chosen_[i]] : W{1};
      add_scaled(residual_.data(), -codes_[i] * scale, atoms_.atom(chosen_[i]), n);
    }
    signal_.hide_unobserved(residual_.data(), n);
    energy_ = dot(residual_.data(), residual_.data(), n);
  }

  const UnitAtoms<W>& atoms_;
  const W *squares_, *gram_;
  bool forward_, positive_;

  UnitSignal<W> signal_{};
  Index size_ = 0, most_ = 0, budget_ = 0, next_ = -1;
  double energy_ = 1, target_ = 0;
  bool sure_ = true;
  const W* ahead_ = nullptr;
  W outside_ = 0;  ///< The next atom's energy outside the span.
  W noise_ = 0;    ///< The error of a computed correlation.
  // One entry an atom of the dictionary.
  Buffer<W> correlations_, leftover_, row_, scales_;
  Buffer<W> residual_;
  // One entry, or row, a chosen atom. The factor's diagonal is stored inverted.
  Buffer<std::int32_t> chosen_;
  Buffer<W> directions_, factor_, projections_, codes_, feasible_;
};

}  // namespace sparselens::detail
