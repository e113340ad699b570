// 3x3 correlations over maps of many features, by Winograd's F(6x6, 3x3) as given by Lavin and
// Gray (2016): 64 matrix products for each tile of 6x6 cells, in place of 324.
#pragma once
#include "detail/product.hpp"

namespace sparselens::detail {

class WinogradFilter {
 public:
  static constexpr int tile = 6, span = 8;

  /// `taps` is (3, 3, features, features), from inputs to outputs.
  WinogradFilter(const float* taps, Index features) : features_(features) {
    constexpr float g[span][3] = {{1, 0, 0},
                                  {-2.f / 9, -2.f / 9, -2.f / 9},
                                  {-2.f / 9, 2.f / 9, -2.f / 9},
                                  {1.f / 90, 1.f / 45, 2.f / 45},
                                  {1.f / 90, -1.f / 45, 2.f / 45},
                                  {32.f / 45, 16.f / 45, 8.f / 45},
                                  {32.f / 45, -16.f / 45, 8.f / 45},
                                  {0, 0, 1}};
    const Index area = features * features;
    Buffer<float> matrix(area);
    for (int point = 0; point < span * span; ++point) {
      std::fill(matrix.begin(), matrix.end(), 0.0f);
      for (int tap = 0; tap < 9; ++tap) {
        const float weight = g[point / span][tap / 3] * g[point % span][tap % 3];
        if (weight != 0) add_scaled(matrix.data(), weight, taps + tap * area, area);
      }
      matrices_.emplace_back(MatrixView<float>{matrix.data(), features, features});
    }
  }

  /// Filters tiles `first` to `last`, between two maps with `stride` between their rows.
  /// corner(tile) is the offset of a tile's first cell. output(tile) returns
  /// emit(row, column, feature, values), which writes to `to`.
  template <class Corner, class Output>
  void apply(Index first, Index last, const float* from, const float* to, Index stride,
             Buffer<float>& room, Corner&& corner, Output&& output) const {
    // An odd number of cache lines between points keeps them out of each other's cache sets.
    const Index n = features_, step = tiles_at_once * n + 16;
    room.resize((span * span + 1) * step);
    // Each product overwrites the point before its own.
    float *products = room.data(), *points = products + step;
    for (; first < last; first += tiles_at_once) {
      const Index count = std::min(tiles_at_once, last - first);
      for (Index t = 0; t < count; ++t) {
        const float* around = from + corner(first + t) - stride - n;
        for (Index f = 0; f < n; f += lanes<float>) {
          transform_input(around + f, stride, n, points + t * n + f, step);
        }
      }
      Index corners[2 * tiles_at_once];
      for (Index t = 0; t < 2 * count; ++t) corners[t] = corner(std::min(first + t, last - 1));
      for (int point = 0; point < span * span; ++point) {
        matrices_[point].multiply(points + point * step, n, count, products + point * step, n);
        // The products leave the memory idle, so fetch the cells that the transforms need next.
        const Index cell = (point / span - 1) * stride + (point % span - 1) * n;
        if (point % span == 0 || point % span == span - 1) continue;
        for (Index t = 0; t < count; ++t) {
          for (Index f = 0; f < n; f += 16) {
            __builtin_prefetch(from + corners[count + t] + cell + f, 0, 2);
            if (point / span % (span - 1)) __builtin_prefetch(to + corners[t] + cell + f, 0, 2);
          }
        }
      }
      for (Index t = 0; t < count; ++t) {
        const auto emit = output(first + t);
        for (Index f = 0; f < n; f += lanes<float>) {
          transform_output(products + t * n + f, step,
                           [&](int i, int j, V values) { emit(i, j, f, values); });
        }
      }
    }
  }

 private:
  using V = Vec<float>;
  static constexpr Index tiles_at_once = 12;

  template <class In, class Out> [[gnu::always_inline]] static void to_points(In&& in, Out&& out) {
    const V d1 = in(1), d2 = in(2), d3 = in(3), d4 = in(4), d5 = in(5), d6 = in(6);
    const auto pair = [&](int first, V even, V odd) {
      out(first, even + odd);
      out(first + 1, even - odd);
    };
    out(0, in(0) - d6 + 5.25f * (d4 - d2));
    pair(1, d2 + d6 - 4.25f * d4, d1 + d5 - 4.25f * d3);
    pair(3, d6 + 0.25f * d2 - 1.25f * d4, 0.5f * d1 - 2.5f * d3 + 2 * d5);
    pair(5, d6 + 4 * d2 - 5 * d4, 2 * d1 - 2.5f * d3 + 0.5f * d5);
    out(7, in(7) - d1 + 5.25f * (d3 - d5));
  }

  template <class In, class Out>
  [[gnu::always_inline]] static void from_points(In&& in, Out&& out) {
    const V a = in(1) + in(2), b = in(1) - in(2), c = in(3) + in(4), d = in(3) - in(4);
    const V e = in(5) + in(6), f = in(5) - in(6);
    out(0, in(0) + a + c + e);
    out(1, b + 2 * d + 0.5f * f);
    out(2, a + 4 * c + 0.25f * e);
    out(3, b + 8 * d + 0.125f * f);
    out(4, a + 16 * c + 0.0625f * e);
    out(5, in(7) + b + 32 * d + 0.03125f * f);
  }

  [[gnu::flatten]] static void transform_input(const float* corner, Index stride, Index features,
                                               float* points, Index step) {
    V half[span][span];
    unroll<span>([&](int i) {
      to_points([&](int j) { return load(corner + i * stride + j * features); },
                [&](int j, V value) { half[i][j] = value; });
    });
    unroll<span>([&](int j) {
      to_points([&](int i) { return half[i][j]; },
                [&](int i, V value) { store(points + (i * span + j) * step, value); });
    });
  }

  template <class Emit>
  [[gnu::flatten]] static void transform_output(const float* products, Index step, Emit&& emit) {
    V half[tile][span];
    unroll<span>([&](int j) {
      from_points([&](int i) { return load(products + (i * span + j) * step); },
                  [&](int i, V value) { half[i][j] = value; });
    });
    unroll<tile>([&](int i) {
      from_points([&](int j) { return half[i][j]; }, [&](int j, V value) { emit(i, j, value); });
    });
  }

  Index features_;
  std::vector<PackedMatrix<float>> matrices_;
};

}  // namespace sparselens::detail
