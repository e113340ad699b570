// 3x3 correlations over maps of many features, by Winograd's F(4x4, 3x3) as given by Lavin and
// Gray (2016): 36 matrix products for each tile of 4x4 cells, in place of 144.
#pragma once
#include "detail/product.hpp"

namespace sparselens::detail {

class WinogradFilter {
 public:
  static constexpr int tile = 4, span = 6;

  /// `taps` is (3, 3, features, features), from inputs to outputs.
  WinogradFilter(const float* taps, Index features) : features_(features) {
    constexpr float g[span][3] = {{1.f / 4, 0, 0},
                                  {-1.f / 6, -1.f / 6, -1.f / 6},
                                  {-1.f / 6, 1.f / 6, -1.f / 6},
                                  {1.f / 24, 1.f / 12, 1.f / 6},
                                  {1.f / 24, -1.f / 12, 1.f / 6},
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

  /// Filters tiles `first` to `last`. input(tile) is the cell above and left of the tile's first,
  /// in a map with `stride` between rows. output(tile) returns emit(row, column, feature, values).
  template <class Input, class Output>
  void apply(Index first, Index last, Index stride, Buffer<float>& room, Input&& input,
             Output&& output) const {
    // An odd number of cache lines between points keeps them out of each other's cache sets.
    const Index n = features_, step = tiles_at_once * n + 16;
    room.resize((span * span + 1) * step);
    // Each product overwrites the point before its own.
    float *products = room.data(), *points = products + step;
    for (; first < last; first += tiles_at_once) {
      const Index count = std::min(tiles_at_once, last - first);
      for (Index t = 0; t < count; ++t) {
        const float* corner = input(first + t);
        for (Index f = 0; f < n; f += lanes<float>) {
          transform_input(corner + f, stride, n, points + t * n + f, step);
        }
      }
      for (int point = 0; point < span * span; ++point) {
        matrices_[point].multiply(points + point * step, n, count, products + point * step, n);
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
    const V d0 = in(0), d1 = in(1), d2 = in(2), d3 = in(3), d4 = in(4), d5 = in(5);
    const V a = d4 - 4 * d2, b = d3 - 4 * d1, c = d4 - d2, d = d3 - d1;
    out(0, 4 * d0 - d2 + a);
    out(1, a + b);
    out(2, a - b);
    out(3, c + 2 * d);
    out(4, c - 2 * d);
    out(5, d5 - d3 - 4 * d);
  }

  template <class In, class Out>
  [[gnu::always_inline]] static void from_points(In&& in, Out&& out) {
    const V a = in(1) + in(2), b = in(1) - in(2), c = in(3) + in(4), d = in(3) - in(4);
    out(0, in(0) + a + c);
    out(1, b + 2 * d);
    out(2, a + 4 * c);
    out(3, b + 8 * d + in(5));
  }

  static void transform_input(const float* corner, Index stride, Index features, float* points,
                              Index step) {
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
  static void transform_output(const float* products, Index step, Emit&& emit) {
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
