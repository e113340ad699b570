// Few codes are non-zero, so descend on those alone, and now and then scan for more. The grid is
// cut into tiles of four colours; tiles of one colour share no pixel, so threads can take them at
// once.
#pragma once
#include <numeric>

#include "convolution/problem.hpp"

namespace sparselens::detail {

template <class T> class WorkingSet {
 public:
  struct Code {
    std::int32_t i, j, k;
    T value, step;  ///< `step` is the inverse of the objective's curvature along it.

    auto place() const { return std::tie(i, j, k); }
  };

  explicit WorkingSet(ConvProblem<T>& problem)
      : p_(problem),
        down_(tiles_along(p_.rows, p_.height)),
        across_(tiles_along(p_.cols, (p_.padded_line + p_.channels - 1) / p_.channels)),
        tiles_(down_ * across_) {}

  void adopt(const Buffer<T>& maps) {
    for (Index t = 0; t < std::ssize(tiles_); ++t) {
      const auto [top, bottom, left, right] = bounds(t);
      for (Index i = top; i < bottom; ++i) {
        for (Index at = left * p_.count; at < right * p_.count; ++at) {
          const T value = maps[i * p_.cols * p_.count + at];
          if (value != 0) tiles_[t].push_back(make_code(i, at / p_.count, at % p_.count, value));
        }
      }
    }
  }

  /// Returns the scans made. Without `descending` it only makes the certificate.
  Index solve(const ConvOptions& options, bool descending, const Execution& execution) {
    for (Index scans = 1;; ++scans) {
      certificate = scan(execution);
      if (!descending || is_settled(certificate, options) || scans >= options.max_iter ||
          scans >= most_scans)
        return scans;
      const double slack = std::max(0.4 * options.tol, 0.05 * std::min(certificate.excess, 1.0));
      descend(p_.alpha, T(slack) * p_.alpha, execution);
    }
  }

  void refit(double share, const Execution& execution) {
    for (auto& codes : tiles_)
      std::erase_if(codes, [](const Code& code) { return code.value == 0; });
    refresh_residual();
    descend(T(share) * p_.alpha, T(0.1) * p_.alpha, execution);
  }

  template <class Visit> void for_each(Visit&& visit) const {
    for (const auto& codes : tiles_) {
      for (const Code& code : codes) {
        if (code.value != 0) visit(code);
      }
    }
  }

  Buffer<T> approximation() const {
    Buffer<T> plane(p_.target.size(), T{0});
    for_each([&](const Code& code) {
      for_runs(code, [&](Index at, const Run& taps) { run_at(plane[at]) += code.value * taps; });
    });
    p_.fold(plane);
    return plane;
  }

  void refresh_residual() { p_.set_residual(approximation()); }

  Certificate certificate;

 private:
  using Run = typename VectorOf<T, ConvProblem<T>::run * sizeof(T)>::type;
  using LooseRun = typename VectorOf<T, ConvProblem<T>::run * sizeof(T)>::unaligned;
  /// Shifts of one filter are nearly parallel, which over-relaxation makes up for.
  static constexpr T relaxation = T(1.6);
  /// Codes that are nearly worth using join too, which saves scans.
  static constexpr T nearly = T(0.9);
  static constexpr int sweeps_a_visit = 12, most_rounds = 12, most_scans = 500;

  static LooseRun& run_at(T& first) { return *reinterpret_cast<LooseRun*>(&first); }

  /// One or an even number, so that the colours alternate also where the grid wraps around.
  static Index tiles_along(Index extent, Index reach) {
    return std::max<Index>(1, extent / std::max<Index>(48, reach) / 2 * 2);
  }

  std::array<Index, 4> bounds(Index tile) const {
    const Index a = tile / across_, b = tile % across_;
    return {p_.rows * a / down_, p_.rows * (a + 1) / down_, p_.cols * b / across_,
            p_.cols * (b + 1) / across_};
  }

  bool wraps(const Code& code) const {
    return p_.periodic &&
           (code.i + p_.height > p_.rows || code.j * p_.channels + p_.line > p_.cols * p_.channels);
  }

  template <class Visit>
  [[gnu::always_inline]] void for_runs(const Code& code, Visit&& visit) const {
    const T* taps = p_.filter(code.k);
    const Index corner = code.i * p_.stride + code.j * p_.channels, length = p_.padded_line;
    const Index height = p_.height, stride = p_.stride;
    for (Index x = 0; x < length; x += ConvProblem<T>::run) {
      for (Index y = 0; y < height; ++y)
        visit(corner + y * stride + x, *reinterpret_cast<const Run*>(taps + y * length + x));
    }
  }

  template <class Visit> void for_taps(const Code& code, Visit&& visit) const {
    const Index length = p_.cols * p_.channels;
    for (Index y = 0; y < p_.height; ++y) {
      const Index row = (code.i + y) % p_.rows * p_.stride;
      for (Index x = 0, j = code.j * p_.channels; x < p_.line;
           ++x, j = j + 1 < length ? j + 1 : 0) {
        visit(row + j, p_.filter(code.k)[y * p_.padded_line + x]);
      }
    }
  }

  /// The sum over the code's window of term(at, taps), for runs and for single taps alike.
  template <class Term>
  [[gnu::always_inline]] T sum_over(const Code& code, Buffer<T>& plane, Term&& term) const {
    T sum = 0;
    if (wraps(code)) {
      for_taps(code, [&](Index at, T tap) { term(sum, plane[at], tap); });
      return sum;
    }
    Run sums{};
    T* values = plane.data();
    for_runs(code, [&](Index at, const Run& taps) {
      const Run seen = run_at(values[at]);
      term(sums, seen, taps);
    });
    for (int lane = 0; lane < 4; ++lane) sum += sums[lane] + sums[lane + 4];
    return sum;
  }

  Code make_code(Index i, Index j, Index k, T value) const {
    Code code{std::int32_t(i), std::int32_t(j), std::int32_t(k), value, 0};
    const T curvature =
        sum_over(code, p_.weights,
                 [](auto& sum, const auto& weight, const auto& tap) { sum += weight * tap * tap; });
    code.step = curvature > 0 ? 1 / curvature : 0;
    return code;
  }

  Certificate scan(const Execution& execution) {
    refresh_residual();
    p_.mirror(p_.residual);
    std::vector<double> sizes(tiles_.size()), largest(tiles_.size());
    parallel_for(std::ssize(tiles_), 1, execution, [&](Index t, Index, int) {
      const auto [top, bottom, left, right] = bounds(t);
      std::vector<Code> kept;
      Buffer<T> room;
      auto old = tiles_[t].cbegin();
      T peak = 0;
      for (Index i = top; i < bottom; ++i) {
        p_.correlate(p_.residual, i, left, right, room, [&](Index j, T* scores) {
          for (; old != tiles_[t].cend() && old->i == i && old->j == j; ++old) {
            if (old->value == 0) continue;
            peak = std::max(peak, std::abs(std::exchange(scores[old->k], T{0})));
            sizes[t] += std::abs(old->value);
            kept.push_back(*old);
          }
          Vec<T> most{};
          for (Index k = 0; k < p_.count; k += lanes<T>)
            most = max_of(most, magnitude<T>(load(scores + k)));
          const T best = lane_max(most);
          peak = std::max(peak, best);
          if (!(best > nearly * p_.alpha)) return;
          const T* found = std::find_if(scores, scores + p_.count,
                                        [&](T score) { return std::abs(score) == best; });
          kept.push_back(make_code(i, j, found - scores, 0));
        });
      }
      largest[t] = peak;
      tiles_[t] = std::move(kept);
    });
    return p_.certify(std::accumulate(sizes.begin(), sizes.end(), 0.0),
                      *std::max_element(largest.begin(), largest.end()));
  }

  /// Until no code's optimality condition is off by more than `slack`.
  void descend(T alpha, T slack, const Execution& execution) {
    std::atomic<bool> moved = true;
    for (int round = 0; round < most_rounds && moved.exchange(false); ++round) {
      for (Index colour = 0; colour < 4; ++colour) {
        parallel_for(std::ssize(tiles_), 1, execution, [&](Index t, Index, int) {
          if (t / across_ % 2 * 2 + t % across_ % 2 != colour) return;
          for (int visit = 0; visit < sweeps_a_visit; ++visit) {
            if (sweep(tiles_[t], alpha, visit % 4 == 0) <= slack) return;
            moved = true;
          }
        });
      }
    }
  }

  /// Neighbours write the same pixels, so the order jumps about, and the processor need not wait.
  T sweep(std::vector<Code>& codes, T alpha, bool with_zeros) {
    const Index n = std::ssize(codes);
    Index jump = Index(0.382 * double(n)) + 1;
    while (n > 0 && std::gcd(jump, n) > 1) ++jump;
    T *residual = p_.residual.data(), *weights = p_.weights.data(), worst = 0;
    for (Index done = 0, at = 0; done < n; ++done, at += at + jump < n ? jump : jump - n) {
      Code& code = codes[at];
      if (code.value == 0 && !with_zeros) continue;
      const T slope = sum_over(code, p_.residual, [](auto& sum, const auto& seen, const auto& tap) {
        sum += seen * tap;
      });
      const T step = relaxation * code.step, free = code.value + step * slope;
      const T next = shrunk(free, step * alpha), change = next - code.value;
      if (change == 0) continue;
      worst = std::max(worst, std::abs(change) / step);
      code.value = next;
      if (wraps(code)) {
        for_taps(code, [&](Index i, T tap) { residual[i] -= change * tap * weights[i]; });
      } else {
        for_runs(code, [&](Index i, const Run& taps) {
          run_at(residual[i]) -= change * taps * run_at(weights[i]);
        });
      }
    }
    return worst;
  }

  ConvProblem<T>& p_;
  Index down_, across_;
  std::vector<std::vector<Code>> tiles_;
};

}  // namespace sparselens::detail
