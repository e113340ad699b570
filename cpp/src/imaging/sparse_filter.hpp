// 3x3 correlations over maps of sparse codes, at a cost that follows the codes in use.
#pragma once
#include <algorithm>
#include <bit>

#include "detail/simd.hpp"

namespace sparselens::detail {

class SparseFilter {
 public:
  /// A cell has a bit for each of its codes that is in use.
  using Mask = std::uint64_t;
  static constexpr Index bits = 64;

  /// `taps` is (3, 3, features, features), from inputs to outputs.
  SparseFilter(const float* taps, Index features) : n_(features), taps_(9 * n_ * n_) {
    float* out = taps_.data();
    for (Index down = 0; down < 3; ++down) {
      for (Index first = 0; first < n_; first += run) {
        for (Index k = 0; k < 3 * n_; ++k) {
          const float* row = taps + ((down * 3 + 2 - k % 3) * n_ + k / 3) * n_;
          out = std::copy_n(row + first, std::min(run, n_ - first), out);
        }
      }
    }
  }

  Index masks_a_cell() const { return ceil_div(n_, bits); }

  void mark(const float* codes, Index cells, Mask* masks) const {
    for (; cells > 0; --cells, codes += n_) {
      for (Index first = 0; first < n_; first += bits) {
        *masks++ = half_mask(codes, first) | half_mask(codes, first + bits / 2) << bits / 2;
      }
    }
  }

  /// Adds what a row of codes gives to a row of features, through row `down` of the taps.
  /// Reads one cell past the end of `out`.
  [[gnu::flatten]] void add_row(Index down, const float* codes, const Mask* masks, Index cells,
                                float* out) const {
    const Index n = n_, words = masks_a_cell();
    for_each_run<float, run / lanes<float>>(n, [&](Index first, auto vectors) {
      constexpr int width = vectors();
      const float* taps = &taps_[3 * n * (down * n + first)];
      // The cells to the left of the codes, under them and to their right.
      Vec<float> sums[3 * width] = {};
      unroll<width>([&](int v) { sums[width + v] = load(out + first + v * lanes<float>); });
      for (Index j = 0; j < cells; ++j) {
        float* cell = out + j * n + first;
        unroll<width>([&](int v) { sums[2 * width + v] = load(cell + n + v * lanes<float>); });
        for (Index word = 0; word < words; ++word) {
          for (Mask left = masks[j * words + word]; left; left &= left - 1) {
            const Index k = word * bits + std::countr_zero(left);
            const float code = codes[j * n + k], *row = taps + k * 3 * width * lanes<float>;
            unroll<3 * width>([&](int v) { sums[v] += code * load(row + v * lanes<float>); });
          }
        }
        if (j > 0) unroll<width>([&](int v) { store(cell - n + v * lanes<float>, sums[v]); });
        unroll<2 * width>([&](int v) { sums[v] = sums[v + width]; });
      }
      float* last = out + (cells - 1) * n + first;
      unroll<width>([&](int v) { store(last + v * lanes<float>, sums[v]); });
    });
  }

 private:
  /// The features whose sums stay in registers together.
  static constexpr Index run = 4 * lanes<float>;

  Mask half_mask(const float* codes, Index first) const {
    IntVec<float> found{};
    unroll<bits / 2 / lanes<float>>([&](int v) {
      const int at = v * lanes<float>;
      if (first + at < n_)
        found |= (load(codes + first + at) != 0) & 1 << (lane_numbers<float>() + at);
    });
    return std::uint32_t(fold(found, [](auto a, auto b) { return a | b; }));
  }

  Index n_;
  Buffer<float> taps_;
};

}  // namespace sparselens::detail
