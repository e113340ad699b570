// The data step for a lenslet sensor: local Wiener filters, which estimate each block of the object
// from the 3x3 superpixels around it.
#include <numeric>

#include "detail/checks.hpp"
#include "detail/parallel.hpp"
#include "detail/product.hpp"
#include "kernels.hpp"

namespace sparselens::detail {
namespace {

using Packed = PackedMatrix<float>;

Index square_side(const char* name, Index area) {
  const auto side = Index(std::lround(std::sqrt(double(area))));
  if (side < 1 || side * side != area) refuse(name, " needs a square number of rows; got ", area);
  return side;
}

Index place_of(Index i, Index count) { return (i == 0) + 2 * (i == count - 1); }

/// Calls visit(offset in the image, offset in the block) for each row of one block.
template <class Visit> void for_block_rows(Index block, Index cols, Index side, Visit&& visit) {
  const Index corner = (block / cols * side * cols + block % cols) * side;
  for (Index i = 0; i < side; ++i) visit(corner + i * side * cols, i * side);
}

/// Blocks to a task: an even share for a small sensor, and what stays in cache for a large one.
Index blocks_per_task(Index count, const Execution& execution) {
  return std::clamp<Index>(round_up(ceil_div(count, execution.n_threads), 6), 24, 66);
}

class LocalWiener final : public LensletInverse {
 public:
  explicit LocalWiener(const LensletFilters& f)
      : superpixel_(square_side("projection", f.projection.rows)),
        block_(square_side("analysis", f.analysis.rows)),
        places_(f.places),
        ranks_(f.ranks),
        window_(std::reduce(ranks_.begin(), ranks_.end())),
        errors_(f.errors) {
    const Index directions = f.projection.cols, components = f.analysis.cols;
    const auto [least, most] = std::minmax_element(ranks_.begin(), ranks_.end());
    if (f.places < 3 || f.places > 4 || *least < 0 || *most > directions ||
        f.coupling.rows != 9 * components || f.coupling.cols != directions ||
        f.filters.rows != f.places * f.places * window_ || f.filters.cols != f.synthesis.rows ||
        f.synthesis.cols != f.analysis.rows || f.errors.rows != f.places * f.places ||
        f.errors.cols != f.analysis.rows) {
      refuse("the shapes of the lenslet filters do not agree");
    }
    projection_ = Packed(f.projection);
    analysis_ = Packed(f.analysis);
    coupling_ = Packed(f.coupling);
    synthesis_ = Packed(f.synthesis);
    for (Index place = 0; place < places_ * places_; ++place) {
      filters_.emplace_back(
          MatrixView<float>{f.filters.row(place * window_), window_, f.filters.cols});
    }
  }

  Index block_size() const override { return block_; }

  Matrix<float> measure(MatrixView<float> sensor, float gain,
                        const Execution& execution) const override {
    if (sensor.rows % superpixel_ || sensor.cols % superpixel_) {
      refuse("sensor has shape ", shape_of(sensor), ", which is not whole superpixels of ",
             superpixel_);
    }
    Matrix<float> measurements = project(sensor, superpixel_, projection_, resolved(execution));
    for (float& value : measurements.values) value *= gain;
    return measurements;
  }

  Matrix<float> residual(const LensletGrid& grid, MatrixView<float> estimate,
                         const Execution& requested) const override {
    check(grid);
    if (estimate.rows != grid.rows * block_ || estimate.cols != grid.cols * block_) {
      refuse("estimate has shape ", shape_of(estimate), ", which does not match the measurements");
    }
    const Execution execution = resolved(requested);
    Team team(execution.n_threads);
    const Matrix<float> components = project(estimate, block_, analysis_, execution);
    const Index count = components.rows, directions = coupling_.cols();
    std::array<Index, 9> whole;
    whole.fill(components.cols);
    Matrix<float> result(count, directions);
    std::vector<Buffer<float>> rooms(execution.n_threads);
    parallel_for(count, blocks_per_task(count, execution), execution,
                 [&](Index first, Index last, int thread) {
                   Buffer<float>& around = rooms[thread];
                   around.resize((last - first) * coupling_.rows());
                   for (Index i = first; i < last; ++i) {
                     gather({components.view(), grid.rows, grid.cols}, i, -1, whole,
                            &around[(i - first) * coupling_.rows()]);
                   }
                   coupling_.multiply(around.data(), coupling_.rows(), last - first,
                                      result.row(first), directions);
                   std::transform(grid.measurements.row(first), grid.measurements.row(last),
                                  result.row(first), result.row(first), std::minus<>());
                 });
    return result;
  }

  void correct(const LensletGrid& grid, float* estimate, float* correction,
               const Execution& requested) const override {
    check(grid);
    const Execution execution = resolved(requested);
    const Index count = grid.rows * grid.cols, terms = synthesis_.rows(), area = synthesis_.cols();
    const auto place = [&](Index block) { return place_in(grid.rows, grid.cols, block); };
    // Blocks that share a filter go through it together.
    std::vector<Index> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](Index a, Index b) { return place(a) < place(b); });

    std::vector<Buffer<float>> rooms(execution.n_threads);
    parallel_for(count, blocks_per_task(count, execution), execution,
                 [&](Index first, Index last, int thread) {
                   const Index n = last - first, *blocks = &order[first];
                   rooms[thread].resize(n * (window_ + terms + area));
                   float *around = rooms[thread].data(), *weights = around + n * window_,
                         *samples = weights + n * terms;
                   for (Index i = 0; i < n; ++i)
                     gather(grid, blocks[i], 1, ranks_, around + i * window_);
                   for (Index i = 0, end = 0; i < n; i = end) {
                     while (end < n && place(blocks[end]) == place(blocks[i])) ++end;
                     filters_[place(blocks[i])].multiply(around + i * window_, window_, end - i,
                                                         weights + i * terms, terms);
                   }
                   synthesis_.multiply(weights, terms, n, samples, area);
                   for (Index i = 0; i < n; ++i) {
                     for_block_rows(blocks[i], grid.cols, block_, [&](Index image, Index block) {
                       const float* row = samples + i * area + block;
                       std::copy_n(row, block_, correction + image);
                       add_scaled(estimate + image, 1.0f, row, block_);
                     });
                   }
                 });
  }

  void expected_error(Index rows, Index cols, float* error,
                      const Execution& execution) const override {
    check_places(rows, cols);
    parallel_for(rows * cols, 256, resolved(execution), [&](Index first, Index last, int) {
      for (Index i = first; i < last; ++i) {
        for_block_rows(i, cols, block_, [&](Index image, Index block) {
          std::copy_n(errors_.row(place_in(rows, cols, i)) + block, block_, error + image);
        });
      }
    });
  }

 private:
  Index place_in(Index rows, Index cols, Index block) const {
    return place_of(block / cols, rows) * places_ + place_of(block % cols, cols);
  }

  void check_places(Index rows, Index cols) const {
    if (std::min(rows, cols) < 5 - places_) refuse("the filters do not cover a sensor this narrow");
  }

  void check(const LensletGrid& grid) const {
    check_places(grid.rows, grid.cols);
    if (grid.measurements.rows != grid.rows * grid.cols ||
        grid.measurements.cols != coupling_.cols()) {
      refuse("measurements has shape ", shape_of(grid.measurements),
             ", which does not match the filters");
    }
  }

  /// Multiplies each block of an image by a matrix.
  static Matrix<float> project(MatrixView<float> image, Index side, const Packed& matrix,
                               const Execution& execution) {
    const Index cols = image.cols / side, count = image.rows / side * cols, area = side * side;
    Matrix<float> result(count, matrix.cols());
    std::vector<Buffer<float>> rooms(execution.n_threads);
    parallel_for(
        count, blocks_per_task(count, execution), execution,
        [&](Index first, Index last, int thread) {
          Buffer<float>& blocks = rooms[thread];
          blocks.resize((last - first) * area);
          for (Index i = first; i < last; ++i) {
            for_block_rows(i, cols, side, [&](Index in_image, Index in_block) {
              std::copy_n(image.data + in_image, side, &blocks[(i - first) * area + in_block]);
            });
          }
          matrix.multiply(blocks.data(), area, last - first, result.row(first), result.cols);
        });
    return result;
  }

  /// Joins the leading values of the 3x3 cells around one, taken backward if `direction` is -1.
  static void gather(const LensletGrid& grid, Index cell, Index direction,
                     const std::array<Index, 9>& lengths, float* out) {
    for (Index k = 0; k < 9; out += lengths[k++]) {
      const Index i = cell / grid.cols + direction * (k / 3 - 1),
                  j = cell % grid.cols + direction * (k % 3 - 1);
      if (i >= 0 && i < grid.rows && j >= 0 && j < grid.cols) {
        std::copy_n(grid.measurements.row(i * grid.cols + j), lengths[k], out);
      } else {
        std::fill_n(out, lengths[k], 0.0f);
      }
    }
  }

  Index superpixel_, block_, places_;
  std::array<Index, 9> ranks_;
  Index window_;
  Matrix<float> errors_;
  Packed projection_, analysis_, coupling_, synthesis_;
  std::vector<Packed> filters_;
};

}  // namespace

std::unique_ptr<LensletInverse> make_lenslet_inverse(const LensletFilters& filters) {
  return std::make_unique<LocalWiener>(filters);
}

}  // namespace sparselens::detail
