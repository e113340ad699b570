// ADMM for coupled dictionaries (Fotiadou, Tsagkatakis and Tsakalides, 2016). Each update is the
// minimiser of the augmented Lagrangian. One pass over the signals makes all but the atoms'.
#include <numeric>

#include "detail/dense.hpp"
#include "detail/parallel.hpp"
#include "kernels.hpp"
#include "learning/state.hpp"

namespace sparselens::detail {
namespace {

constexpr Index rows_at_once = 96, most_shards = 8;

/// An odd number of cache lines, which keeps the rows out of each other's cache sets.
template <class T> Index padded(Index n) {
  constexpr Index line = 64 / sizeof(T);
  return (ceil_div(n, line) | 1) * line;
}

/// What one view's codes need of its atoms D. The codes w that minimise
/// ||s - w D||^2 + rho*||w - v||^2 are v + (s - v D) (rho I + D^T D)^-1 D^T.
template <class T> struct View {
  View(MatrixView<T> all, const Matrix<double>& atoms, double penalty, const Execution& execution)
      : signals(all), rho(T(penalty)), synthesis(Matrix<T>(atoms.view()).view()) {
    Matrix<double> gram = gram_of_rows(transpose(atoms.view()).view(), execution), solved = atoms;
    for (Index i = 0; i < gram.rows; ++i) gram.row(i)[i] += penalty;
    solve_positive_definite(gram, solved.values);
    analysis = PackedMatrix<T>::transposed(Matrix<T>(solved.view()).view());
  }

  MatrixView<T> signals;
  T rho;
  PackedMatrix<T> synthesis, analysis;
};

/// A matrix of zeros, whose rows start on cache lines.
template <class T> struct Sums {
  Sums(Index n_rows, Index n_cols) : rows(n_rows), cols(n_cols), values(rows * cols, T{0}) {}
  T* row(Index i) { return &values[i * cols]; }
  const T* row(Index i) const { return &values[i * cols]; }

  Index rows, cols;
  Buffer<T> values;
};

/// Sums over signals: the lower half of W^T W, and S^T W.
template <class T> struct Moments {
  Moments(Index atoms, Index features)
      : gram(atoms, padded<T>(atoms)), signal(features, gram.cols) {}

  /// The codes' rows are padded like those of the sums.
  void add(const T* codes, MatrixView<T> signals) {
    packed.pack({codes, signals.rows, round_up(gram.rows, lanes<T>)}, gram.cols);
    packed.add_products(codes, gram.cols, gram.rows, gram.row(0), gram.cols, 0);
    packed.add_products(signals.data, signals.cols, signals.cols, signal.row(0), signal.cols);
  }

  PackedMatrix<T> packed;
  Sums<T> gram, signal;
};

template <class T> class Coupled final : public CoupledLearner<T> {
 public:
  Coupled(MatrixView<T> low, MatrixView<T> high, const CoupledOptions& options,
          CoupledState<T> start)
      : low_(low), high_(high), options_(options), n_(options.n_atoms), state_(std::move(start)) {
    if (low.rows != high.rows) {
      refuse("low has shape ", shape_of(low), " and high has shape ", shape_of(high),
             ", but they need the same number of rows: each row is one signal");
    }
    require_finite("low", low);
    require_finite("high", high);
    check_training_signals(low);
    check_training_signals(high);
    check_atom_count(n_);
    require_non_negative("alpha", options.alpha);
    for (const double penalty : options.penalties) {
      if (!(penalty > 0) || std::isinf(penalty))
        refuse("penalties must be positive; got ", penalty);
    }
    const bool fresh = state_.low.rows == 0;
    fit_or_make("init's low", state_.low, n_, low.cols);
    fit_or_make("init's high", state_.high, n_, high.cols);
    fit_or_make("init's variables", state_.variables, low.rows, 4 * n_);
    if (fresh) draw_atoms();
    energy_ = dot(low.data, low.data, low.rows * low.cols) +
              dot(high.data, high.data, high.rows * high.cols);
  }

  const CoupledState<T>& state() const override { return state_; }

  CoupledReport step(const Execution& requested) override {
    const Execution execution = resolved(requested);
    Team team(execution.n_threads);
    const auto [c1, c2, c3] = options_.penalties;
    const View<T> high(high_, state_.high, c1 + c3, execution),
        low(low_, state_.low, c2 + c3, execution);
    // The shards depend on the data alone, so the sums keep their order.
    const Index tiles = ceil_div(low_.rows, rows_at_once),
                count = std::min(most_shards, ceil_div(tiles, 16));
    std::vector<Shard> shards(count, {{n_, high_.cols}, {n_, low_.cols}, {}});
    const Index round = 64;
    for (Index done = 0; done * count < tiles; done += round) {
      parallel_for(count, 1, execution, [&](Index s, Index, int) {
        Buffer<T> room(rows_at_once * (3 * stride_ + std::max(low_.cols, high_.cols)), T{0});
        for (Index tile = done * count + s; tile < std::min(tiles, (done + round) * count);
             tile += count) {
          update_rows(tile * rows_at_once, high, low, shards[s], room.data());
        }
      });
    }

    CoupledReport report;
    std::array<double, 2> fits{};
    parallel_for(2, 1, execution, [&](Index view, Index, int) {
      fits[view] = view ? update_atoms(state_.low, shards, &Shard::low)
                        : update_atoms(state_.high, shards, &Shard::high);
    });
    const double rows = double(low_.rows);
    report.objective = (energy_ + fits[0] + fits[1]) / 2 / rows;
    for (const Shard& shard : shards) {
      report.objective += options_.alpha * shard.sums.objective / rows;
      report.primal += shard.sums.primal / rows;
      report.dual += shard.sums.dual / rows;
      report.nonzeros += shard.sums.nonzeros / rows;
    }
    return {report.objective, std::sqrt(report.primal), std::sqrt(report.dual), report.nonzeros};
  }

 private:
  struct Shard {
    Moments<T> high, low;
    CoupledReport sums;
  };

  /// Pairs of signals, nudged apart in case there are few, with the larger view of unit norm.
  void draw_atoms() {
    Random draws = Random(options_.seed).stream(start_stream);
    for (Index k = 0; k < n_; ++k) {
      const Index row = draws.below(low_.rows);
      const double size = std::sqrt(std::max(dot(low_.row(row), low_.row(row), low_.cols),
                                             dot(high_.row(row), high_.row(row), high_.cols)));
      for (auto [atoms, signals] : {std::pair(&state_.low, low_), std::pair(&state_.high, high_)}) {
        if (size > 0) add_scaled(atoms->row(k), 1 / size, signals.row(row), signals.cols);
        draws.add_normal(atoms->row(k), signals.cols, 0.05 / std::sqrt(double(signals.cols)));
        limit_norm(atoms->row(k), signals.cols);
      }
    }
  }

  static void limit_norm(double* atom, Index n) {
    const double norm = std::max(1.0, std::sqrt(dot(atom, atom, n)));
    for (Index f = 0; f < n; ++f) atom[f] /= norm;
  }

  /// Turns each row of `codes` from the v of the view's problem into its minimiser.
  void solve(const View<T>& view, Index first, Index count, T* codes, T* room) const {
    const Index features = view.signals.cols;
    T *change = room, *missed = room + count * stride_;
    view.synthesis.multiply(codes, stride_, count, missed, features);
    add_scaled(missed, T{-1}, view.signals.row(first), count * features);
    view.analysis.multiply(missed, features, count, change, stride_);
    for (Index i = 0; i < count; ++i)
      add_scaled(codes + i * stride_, T{-1}, change + i * stride_, n_);
  }

  void update_rows(Index first, const View<T>& high, const View<T>& low, Shard& shard, T* room) {
    const Index count = std::min(rows_at_once, low_.rows - first), n = n_, stride = stride_;
    const T c1 = T(options_.penalties[0]), c2 = T(options_.penalties[1]),
            c3 = T(options_.penalties[2]);
    const T t1 = T(options_.alpha) / c1, t2 = T(options_.alpha) / c2;
    const T over_high = 1 / high.rho, over_low = 1 / low.rho;
    T *wh = room, *wl = wh + rows_at_once * stride, *rest = wl + rows_at_once * stride;

    // With u = W - Y/c, the split variable is u - clamped(u) and the multiplier is -c*clamped(u).
    for (Index i = 0; i < count; ++i) {
      const T *u1 = state_.variables.row(first + i), *old = u1 + 2 * n, *y3 = old + n;
#pragma omp simd
      for (Index k = 0; k < n; ++k) {
        wh[i * stride + k] =
            (c1 * (u1[k] - 2 * clamped(u1[k], t1)) - y3[k] + c3 * old[k]) * over_high;
      }
    }
    solve(high, first, count, wh, rest);
    for (Index i = 0; i < count; ++i) {
      const T *u2 = state_.variables.row(first + i) + n, *y3 = u2 + 2 * n;
#pragma omp simd
      for (Index k = 0; k < n; ++k) {
        wl[i * stride + k] =
            (c2 * (u2[k] - 2 * clamped(u2[k], t2)) + y3[k] + c3 * wh[i * stride + k]) * over_low;
      }
    }
    solve(low, first, count, wl, rest);

    for (Index i = 0; i < count; ++i) {
      T *u1 = state_.variables.row(first + i), *u2 = u1 + n, *old = u2 + n, *y3 = old + n;
      T size = 0, primal = 0, dual = 0, nonzeros = 0;
#pragma omp simd reduction(+ : size, primal, dual, nonzeros)
      for (Index k = 0; k < n; ++k) {
        const T h = wh[i * stride + k], l = wl[i * stride + k];
        const T next1 = h + clamped(u1[k], t1), next2 = l + clamped(u2[k], t2);
        const T p = shrunk(next1, t1), q = shrunk(next2, t2);
        const T dp = c1 * (p - u1[k] + clamped(u1[k], t1)),
                dq = c2 * (q - u2[k] + clamped(u2[k], t2));
        const T dl = c3 * (l - old[k]);
        size += std::abs(p) + std::abs(q);
        nonzeros += q != 0 ? T{1} : T{0};
        primal += (p - h) * (p - h) + (q - l) * (q - l) + (h - l) * (h - l);
        dual += dp * dp + dq * dq + dl * dl;
        u1[k] = next1;
        u2[k] = next2;
        old[k] = l;
        y3[k] += c3 * (h - l);
      }
      shard.sums.objective += size;
      shard.sums.primal += primal;
      shard.sums.dual += dual;
      shard.sums.nonzeros += nonzeros;
    }
    shard.high.add(wh, {high_.row(first), count, high_.cols});
    shard.low.add(wl, {low_.row(first), count, low_.cols});
  }

  /// One pass of coordinate descent. Returns ||S - W D||^2 - ||S||^2 after it.
  double update_atoms(Matrix<double>& atoms, const std::vector<Shard>& shards,
                      Moments<T> Shard::* view) const {
    const Index features = atoms.cols;
    Matrix<double> gram(n_, n_), wanted(n_, features);
    for (Index k = 0; k < n_; ++k) {
      for (const Shard& shard : shards) {
        add_scaled(gram.row(k), 1.0, (shard.*view).gram.row(k), k + 1);
        for (Index f = 0; f < features; ++f) wanted.row(k)[f] += (shard.*view).signal.row(f)[k];
      }
      for (Index j = 0; j < k; ++j) gram.row(j)[k] = gram.row(k)[j];
    }
    std::vector<double> pull(features);
    const auto find_pull = [&](Index k) {
      std::copy_n(wanted.row(k), features, pull.data());
      add_rows(
          pull.data(), features, n_, [&](Index j) { return -gram.row(k)[j]; },
          [&](Index j) { return atoms.row(j); });
    };
    for (Index k = 0; k < n_; ++k) {
      if (!(gram.row(k)[k] > 1e-12 * energy_ / double(n_))) continue;
      find_pull(k);
      add_scaled(atoms.row(k), 1 / gram.row(k)[k], pull.data(), features);
      limit_norm(atoms.row(k), features);
    }
    double fit = 0;
    for (Index k = 0; k < n_; ++k) {
      find_pull(k);
      fit -= dot(atoms.row(k), pull.data(), features) + dot(atoms.row(k), wanted.row(k), features);
    }
    return fit;
  }

  MatrixView<T> low_, high_;
  CoupledOptions options_;
  Index n_, stride_ = padded<T>(n_);
  CoupledState<T> state_;
  double energy_ = 0;
};

}  // namespace

template <class T>
std::unique_ptr<CoupledLearner<T>> make_coupled(MatrixView<T> low, MatrixView<T> high,
                                                const CoupledOptions& options,
                                                CoupledState<T> start) {
  return std::make_unique<Coupled<T>>(low, high, options, std::move(start));
}

template decltype(make_coupled<float>) make_coupled<float>;
template decltype(make_coupled<double>) make_coupled<double>;

}  // namespace sparselens::detail
