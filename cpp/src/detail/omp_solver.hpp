// Orthogonal matching pursuit for one signal.
//
// Each chosen atom is orthogonalised against the earlier ones, and kept only as its inner products
// with all the atoms. One pass then makes that row, updates every correlation and finds the next
// atom; the codes need a single back-substitution at the end.
#pragma once
#include "detail/signals.hpp"

namespace sparselens::detail {

template <class W> class OmpSolver {
 public:
  OmpSolver(AtomsInUse<W> source, const OmpOptions& options)
      : atoms_(source.atoms),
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

  /// Adds atoms until there are `most`, the residual's energy is at most `target`, or no atom
  /// helps. Returns false if this precision is too low to be sure of the result.
  bool solve(const UnitSignal<W>& signal, Index most, double target) {
    signal_ = signal;
    if (signal.observed) find_observed_scales();
    Index next = restart();
    for (Index budget = 4 * most + 64; size_ < most && energy_ > target && budget > 0; --budget) {
      if (next < 0 || !(std::abs(correlations_[next]) > noise_)) break;
      if (is_float && energy_ < least_energy) return false;
      const W outside = energy_outside(next);
      if (is_float && outside < W(2e-3)) return false;
      if (outside < W(1e-6) && !is_above_rounding(outside)) {
        // Its correlation is only rounding.
        correlations_[next] = 0;
        next = sweep<false>(correlations_.data(), nullptr, 0, 0, 0);
        continue;
      }
      next = add(next, outside, positive_ || size_ + 1 < most);
      if (positive_) next = keep_positive(next);
      if (energy_ < least_energy) measure_residual();
    }
    find_codes();
    for (Index i = 0; signal.observed && i < size_; ++i) codes_[i] *= scales_[chosen_[i]];
    return true;
  }

 private:
  static constexpr bool is_float = sizeof(W) == 4;
  /// Below this energy, subtracting from one loses too many digits.
  static constexpr double least_energy = is_float ? 1e-3 : 1e-8;
  /// Above the rounding of the forward rule's divisor, so that ties go to the most distinct atom.
  static constexpr W leftover_floor = is_float ? W(2e-6) : W(1e-12);

  W* direction(Index k) { return &directions_[k * atoms_.stride]; }
  W* factor_row(Index k) { return &factor_[k * (k + 1) / 2]; }

  /// Under a mask, each atom has a new norm.
  void find_observed_scales() {
    if (squares_.empty()) {
      squares_ = atoms_.rows;
      for (W& value : squares_) value *= value;
      scales_.assign(atoms_.padded, W{0});
    }
    std::copy_n(signal_.observed, atoms_.features, residual_.data());
    multiply_rows<W>({squares_.data(), atoms_.count, atoms_.features}, residual_.data(),
                     scales_.data());
    for (W& scale : scales_)
      scale = scale > std::numeric_limits<W>::min() ? 1 / std::sqrt(scale) : 0;
  }

  /// Empties the support and returns the first choice.
  Index restart() {
    size_ = 0;
    energy_ = 1;
    noise_ = 8 * epsilon<W>;
    if (forward_) std::fill(leftover_.begin(), leftover_.end(), W{1});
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

  /// Returns the next choice, unless `choose` is false.
  Index add(Index atom, W outside, bool choose) {
    const W scale = 1 / std::sqrt(outside), projection = correlations_[atom] * scale;
    factor_row(size_)[size_] = scale;
    chosen_[size_] = std::int32_t(atom);
    projections_[size_] = projection;
    feasible_[size_] = 0;
    energy_ -= double(projection) * projection;
    noise_ += 4 * epsilon<W> * std::abs(projection) * scale;
    const Index k = size_++;
    return choose ? sweep<true>(correlations_.data(), gram_row(atom), k, scale, projection) : -1;
  }

  const W* gram_row(Index atom) {
    if (gram_) return gram_ + atom * atoms_.stride;
    const W* values = atoms_.atom(atom);
    if (signal_.observed) {
      for (Index f = 0; f < atoms_.features; ++f) {
        residual_[f] = signal_.observed[f] ? values[f] * scales_[atom] : W{0};
      }
      values = residual_.data();
    }
    atoms_.correlate(values, row_.data());
    for (Index j = 0; signal_.observed && j < atoms_.padded; ++j) row_[j] *= scales_[j];
    return row_.data();
  }

  template <bool Update> Index sweep(const W* from, const W* gram, Index k, W scale, W projection) {
    return forward_ ? sweep<Update, true>(from, gram, k, scale, projection)
                    : sweep<Update, false>(from, gram, k, scale, projection);
  }

  /// Returns the best atom, or -1. With Update, first makes direction k and takes it out.
  template <bool Update, bool Forward>
  [[gnu::flatten]] Index sweep(const W* from, const W* gram, Index k, W scale, W projection) {
    const Index stride = atoms_.stride;
    const W* factor = Update ? factor_row(k) : nullptr;
    W *directions = directions_.data(), *correlations = correlations_.data(),
      *leftover = leftover_.data();
    const W flip = positive_ ? 0 : -1;
    Vec<W> best{};
    IntVec<W> best_at{};
    for_each_run<W, 8>(round_up(atoms_.count, lanes<W>), [&](Index first, auto width) {
      Vec<W> sums[width()];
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
          const Vec<W> product = scale * sums[v];
          store(directions + k * stride + at, product);
          correlation -= projection * product;
          if constexpr (Forward) store(leftover + at, left -= product * product);
        }
        store(correlations + at, correlation);
        Vec<W> score = max_of(correlation, flip * correlation);
        if constexpr (Forward && Update) score *= score / (max_of(left, Vec<W>{}) + leftover_floor);
        if constexpr (Forward && !Update) {
          if (size_ > 0) score *= score / (max_of(left, Vec<W>{}) + leftover_floor);
        }
        sums[v] = score;
      });
      // A tournament, because one running maximum would be a long chain of dependent steps.
      IntVec<W> places[width()];
      unroll<width()>([&](int v) { places[v] = splat(IntOf<W>(v * lanes<W>)); });
      unroll<3>([&](auto round) {
        unroll<width()>([&](auto v) {
          constexpr int rival = v() + (1 << round());
          if constexpr (v() % (2 << round()) == 0 && rival < width()) {
            places[v] = sums[rival] > sums[v] ? places[rival] : places[v];
            sums[v] = max_of(sums[v], sums[rival]);
          }
        });
      });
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
        next = add(chosen_[i], energy_outside(chosen_[i]), true);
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
  const W* gram_;
  bool forward_, positive_;

  UnitSignal<W> signal_{};
  Index size_ = 0;
  double energy_ = 1;
  W noise_ = 0;  ///< The error of a computed correlation.
  // One entry an atom of the dictionary.
  Buffer<W> correlations_, leftover_, row_, scales_;
  Buffer<W> residual_, squares_;
  // One entry, or row, a chosen atom. The factor's diagonal is stored inverted.
  Buffer<std::int32_t> chosen_;
  Buffer<W> directions_, factor_, projections_, codes_, feasible_;
};

}  // namespace sparselens::detail
