// The plane as the decoder sees it. The encoder keeps one too, and predicts from it.
#pragma once
#include "codec/arithmetic_coder.hpp"
#include "codec/syntax.hpp"
#include "detail/product.hpp"
#include "sparselens/codec.hpp"

namespace sparselens::detail {

/// A block's border: two lines above it and two to its left, with their corner.
constexpr Index border_size(Index side) { return 4 * side + 4; }

/// The classes of one size, with each class's atoms also packed for correlation.
struct Classes {
  int count = 0, n_atoms = 0, side = 0;
  Matrix<float> predictors, atoms;
  /// From a block to the codes of every class, and from its border to what each predicts.
  PackedMatrix<float> correlations, predictions;
};

struct Place {
  Index top, left;
  int size;

  Index side() const { return Index{least_side} << size; }
  Place quarter(int k) const {
    return {top + k / 2 * side() / 2, left + k % 2 * side() / 2, size - 1};
  }
};

class Canvas {
 public:
  Canvas(Index height, Index width)
      : height_(height),
        width_(width),
        samples_(round_up(height, most_side), round_up(width, most_side)),
        cells_(samples_.rows / least_side, samples_.cols / least_side) {}

  bool holds(Place at) const { return at.top < height_ && at.left < width_; }

  template <class Visit> void for_each_root(Visit&& visit) const {
    for (Index top = 0; top < height_; top += most_side) {
      for (Index left = 0; left < width_; left += most_side)
        visit(Place{top, left, block_sizes - 1});
    }
  }

  Neighbours neighbours(Place at) const {
    const Index i = at.top / least_side, j = at.left / least_side;
    const Cell none{std::uint8_t(at.size), 0, 0};
    const Cell above = i ? cells_.row(i - 1)[j] : j ? cells_.row(i)[j - 1] : none;
    const Cell beside = j ? cells_.row(i)[j - 1] : above;
    const int density = above.density + beside.density;
    return {(above.size < at.size) + (beside.size < at.size),
            (density > 0) + (density > 8) + (density > 28) + (density > 70)};
  }

  /// Writes the border less its mean, and returns the mean. Past the plane's edge, the nearest
  /// known samples stand in.
  float border(Place at, float* values) const {
    const Index n = at.side();
    float* out = values;
    for (Index y = -2; y < n; ++y) {
      for (Index x = -2; x < (y < 0 ? n : 0); ++x) {
        Index i = std::min(at.top + y, height_ - 1), j = std::min(at.left + x, width_ - 1);
        if (i < 0) i = 0, j = std::min(j, at.left - 1);
        if (j < 0) j = 0, i = std::min(i, at.top - 1);
        *out++ = i < 0 ? 0 : samples_.row(i)[j];
      }
    }
    float mean = 0;
    for (const float* value = values; value < out; ++value) mean += *value / float(border_size(n));
    for (float* value = values; value < out; ++value) *value -= mean;
    return mean;
  }

  void paint(Place at, const Classes& classes, const BlockCodes& block, float step) {
    const Index n = at.side(), area = n * n, known = border_size(n);
    float around[border_size(most_side)], samples[most_side * most_side];
    std::fill_n(samples, area, border(at, around));
    add_rows(
        samples, area, known, [&](Index k) { return around[k]; },
        [&](Index k) { return classes.predictors.row(block.kind * known + k); });
    int used[most_atoms], count = 0;
    for (int i = 0; i < block.used; ++i) {
      if (block.levels[i]) used[count++] = i;
    }
    add_rows(
        samples, area, count, [&](Index k) { return step * float(block.levels[used[k]]); },
        [&](Index k) { return classes.atoms.row(block.kind * classes.n_atoms + used[k]); });
    for (Index y = 0; y < n; ++y)
      std::copy_n(samples + y * n, n, samples_.row(at.top + y) + at.left);

    const Cell cell{std::uint8_t(at.size), std::uint8_t(block.kind),
                    std::uint8_t(std::min<Index>(255, ceil_div(count * 128, area)))};
    for (Index i = at.top / least_side; i < (at.top + n) / least_side; ++i) {
      std::fill_n(cells_.row(i) + at.left / least_side, n / least_side, cell);
    }
  }

  /// The size and class of the block that was last painted at this corner.
  std::pair<int, int> painted(Place at) const {
    const Cell cell = cells_.row(at.top / least_side)[at.left / least_side];
    return {cell.size, cell.kind};
  }

  Matrix<float> plane() const {
    Matrix<float> cut(height_, width_);
    for (Index i = 0; i < height_; ++i) std::copy_n(samples_.row(i), width_, cut.row(i));
    return cut;
  }

 private:
  struct Cell {
    std::uint8_t size, kind, density;
  };

  Index height_, width_;
  Matrix<float> samples_;
  Matrix<Cell> cells_;
};

using ClassesBySize = std::array<Classes, block_sizes>;

std::unique_ptr<PlaneEncoder> make_plane_encoder(const ClassesBySize& classes,
                                                 const std::vector<Odds>& odds,
                                                 MatrixView<float> plane);

}  // namespace sparselens::detail
