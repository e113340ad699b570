// The default prior: a small convolutional network, shaped as unrolled sparse coding. Each layer is
// a 3x3 convolution and a ReLU, which give sparse codes, and a second 3x3 convolution that adds
// the codes back to the features.
#include <numeric>

#include "detail/checks.hpp"
#include "detail/parallel.hpp"
#include "imaging/sparse_filter.hpp"
#include "imaging/winograd.hpp"
#include "kernels.hpp"

namespace sparselens::detail {
namespace {

constexpr Index cell = 4, cell_area = cell * cell, embedded = 3 * cell_area + 1;
constexpr Index tile = WinogradFilter::tile;
using V = Vec<float>;

struct Layer {
  WinogradFilter analysis;
  SparseFilter synthesis;
};

/// One head's part of a stage.
struct Stage {
  PackedMatrix<float> embedding, readout;
  Matrix<float> thresholds;
};

/// Features for each cell, with zeros all around and up to a whole number of tiles.
class FeatureMap {
 public:
  FeatureMap(Index rows, Index cols, Index features)
      : features_(features),
        stride_((round_up(cols, tile) + 2) * features),
        values_((round_up(rows, tile) + 2) * stride_) {
    for (Index i = -1; i <= round_up(rows, tile); ++i) {
      const bool inside = i >= 0 && i < rows;
      std::fill(at(i, -1), at(i, 0), 0.0f);
      std::fill(at(i, inside ? cols : 0), at(i + 1, -1), 0.0f);
    }
  }

  float* at(Index i, Index j) { return values_.data() + (i + 1) * stride_ + (j + 1) * features_; }
  Index stride() const { return stride_; }

 private:
  Index features_, stride_;
  Buffer<float> values_;
};

class NetworkRun final : public PriorRun {
 public:
  NetworkRun(const std::vector<Layer>& layers, const std::vector<Stage>& stages, Index height,
             Index width)
      : layers_(layers),
        stages_(stages),
        height_(height),
        width_(width),
        rows_(ceil_div(height, cell)),
        cols_(ceil_div(width, cell)),
        n_(stages[0].embedding.cols()),
        row_masks_(cols_ * layers[0].synthesis.masks_a_cell()),
        features_(rows_, cols_, n_),
        codes_(rows_, cols_, n_),
        means_(rows_ * cols_),
        masks_(rows_ * row_masks_) {}

  void improve(float* estimate, const float* correction, const float* hint,
               const Execution& requested) override {
    if (done_ == std::ssize(stages_)) refuse("the prior has only ", done_, " stages");
    const Execution execution = resolved(requested);
    Team team(execution.n_threads);
    rooms_.resize(execution.n_threads);
    const Stage& stage = stages_[done_];
    const auto for_rows = [&](auto&& work) {
      parallel_for(rows_, tile * band(execution), execution,
                   [&](Index first, Index last, int thread) {
                     for (Index i = first; i < last; ++i) work(i, rooms_[thread]);
                   });
    };

    for_rows([&](Index i, Buffer<float>& room) { average_cells(i, estimate, room); });
    for_rows(
        [&](Index i, Buffer<float>& room) { embed(stage, i, {estimate, correction, hint}, room); });
    for (Index k = 0; k < stage.thresholds.rows; ++k) {
      const Layer& layer = layers_[done_ * stage.thresholds.rows + k];
      analyse(layer, stage.thresholds.row(k), execution);
      for_rows([&](Index i, Buffer<float>&) { synthesise(layer.synthesis, i); });
    }
    for_rows([&](Index i, Buffer<float>& room) { read_out(stage, i, estimate, room); });
    ++done_;
  }

 private:
  /// Rows of tiles to a task. A small picture has one task a thread, so that each thread keeps
  /// finding its own rows in its own cache.
  Index band(const Execution& execution) const {
    const Index tiles = ceil_div(cols_, tile),
                share = ceil_div(ceil_div(rows_, tile), execution.n_threads);
    return share * tiles <= 2048 ? share : ceil_div(1024, tiles);
  }

  /// The samples of a cell. Past the picture's edge, the last ones repeat.
  void read_cell(const float* plane, Index i, Index j, float* out) const {
    for (Index y = 0; y < cell; ++y, out += cell) {
      const float* row = plane + std::min(i * cell + y, height_ - 1) * width_;
      if ((j + 1) * cell <= width_) {
        std::memcpy(out, row + j * cell, cell * sizeof(float));
      } else {
        for (Index x = 0; x < cell; ++x) out[x] = row[std::min(j * cell + x, width_ - 1)];
      }
    }
  }

  void average_cells(Index i, const float* estimate, Buffer<float>& columns) {
    columns.assign(cols_ * cell, 0.0f);
    for (Index y = i * cell; y < (i + 1) * cell; ++y) {
      add_scaled(columns.data(), 1.0f / cell_area, estimate + std::min(y, height_ - 1) * width_,
                 width_);
    }
    std::fill(columns.begin() + width_, columns.end(), columns[width_ - 1]);
    for (Index j = 0; j < cols_; ++j) {
      means_[i * cols_ + j] = std::reduce(&columns[j * cell], &columns[j * cell] + cell);
    }
  }

  float mean_around(Index i, Index j) const {
    float sum = 0, count = 0;
    for (Index y = std::max<Index>(i - 1, 0); y < std::min(i + 2, rows_); ++y) {
      for (Index x = std::max<Index>(j - 1, 0); x < std::min(j + 2, cols_); ++x, ++count) {
        sum += means_[y * cols_ + x];
      }
    }
    return sum / count;
  }

  void embed(const Stage& stage, Index i, std::array<const float*, 3> planes, Buffer<float>& room) {
    constexpr Index stride = round_up(embedded, 16);
    room.resize(cols_ * (stride + n_));
    for (Index j = 0; j < cols_; ++j) {
      float* input = &room[j * stride];
      for (Index p = 0; p < 3; ++p) read_cell(planes[p], i, j, input + p * cell_area);
      const float mean = mean_around(i, j);
      for (Index k = 0; k < cell_area; ++k) input[k] -= mean;
      input[embedded - 1] = 1;
    }
    float* change = done_ == 0 ? features_.at(i, 0) : &room[cols_ * stride];
    stage.embedding.multiply(room.data(), stride, cols_, change, n_);
    if (done_ > 0) add_scaled(features_.at(i, 0), 1.0f, change, cols_ * n_);
  }

  void analyse(const Layer& layer, const float* thresholds, const Execution& execution) {
    const Index tiles = ceil_div(cols_, tile), stride = codes_.stride();
    const auto corner = [&](Index t) { return t / tiles * tile * stride + t % tiles * tile * n_; };
    const auto output = [&](Index t) {
      return [=, first = codes_.at(0, 0) + corner(t), n = n_](int i, int j, Index f, V values) {
        store(first + i * stride + j * n + f, max_of(values - load(thresholds + f), V{}));
      };
    };
    parallel_for(ceil_div(rows_, tile), band(execution), execution,
                 [&](Index first, Index last, int thread) {
                   layer.analysis.apply(first * tiles, last * tiles, features_.at(0, 0),
                                        codes_.at(0, 0), stride, rooms_[thread], corner, output);
                   for (Index i = first * tile; i < std::min(last * tile, rows_); ++i)
                     layer.synthesis.mark(codes_.at(i, 0), cols_, &masks_[i * row_masks_]);
                 });
  }

  void synthesise(const SparseFilter& filter, Index i) {
    for (Index from = std::max<Index>(i - 1, 0); from < std::min(i + 2, rows_); ++from) {
      filter.add_row(from - i + 1, codes_.at(from, 0), &masks_[from * row_masks_], cols_,
                     features_.at(i, 0));
    }
  }

  void read_out(const Stage& stage, Index i, float* estimate, Buffer<float>& room) {
    room.resize(cols_ * cell_area);
    stage.readout.multiply(features_.at(i, 0), n_, cols_, room.data(), cell_area);
    for (Index y = 0; y < std::min(cell, height_ - i * cell); ++y) {
      float* row = estimate + (i * cell + y) * width_;
      const float* change = &room[y * cell];
      Index x = 0;
      for (; x + cell <= width_; x += cell) add_scaled(row + x, 1.0f, change + x * cell, cell);
      add_scaled(row + x, 1.0f, change + x * cell, width_ - x);
    }
  }

  const std::vector<Layer>& layers_;
  const std::vector<Stage>& stages_;
  Index height_, width_, rows_, cols_, n_, row_masks_;
  FeatureMap features_, codes_;
  Buffer<float> means_;
  Buffer<SparseFilter::Mask> masks_;
  std::vector<Buffer<float>> rooms_;
  Index done_ = 0;
};

class Network final : public SparsePrior {
 public:
  explicit Network(const PriorWeights& w) {
    const Index n = w.embedding.cols, layers = w.stages * w.layers;
    const auto has = [](MatrixView<float> m, Index rows, Index cols) {
      return m.rows == rows && m.cols == cols;
    };
    if (w.heads < 1 || w.stages < 1 || w.layers < 1 || n < 16 || n % 16 ||
        !has(w.embedding, w.heads * w.stages * embedded, n) ||
        !has(w.analysis, layers * 9 * n, n) || !has(w.synthesis, layers * 9 * n, n) ||
        !has(w.thresholds, w.heads * layers, n) ||
        !has(w.readout, w.heads * w.stages * n, cell_area)) {
      refuse(
          "the shapes of the prior's weights do not agree, or its features are not a multiple of "
          "16");
    }
    for (Index k = 0; k < layers; ++k) {
      layers_.push_back({{w.analysis.row(k * 9 * n), n}, {w.synthesis.row(k * 9 * n), n}});
    }
    heads_.resize(w.heads);
    for (Index s = 0; s < w.heads * w.stages; ++s) {
      const auto part = [s](MatrixView<float> m, Index rows) {
        return MatrixView<float>{m.row(s * rows), rows, m.cols};
      };
      heads_[s / w.stages].push_back({PackedMatrix<float>(part(w.embedding, embedded)),
                                      PackedMatrix<float>(part(w.readout, n)),
                                      Matrix<float>(part(w.thresholds, w.layers))});
    }
  }

  Index stages() const override { return std::ssize(heads_[0]); }

  std::unique_ptr<PriorRun> start(Index head, Index height, Index width) const override {
    if (head < 0 || head >= std::ssize(heads_)) refuse("the prior has no head ", head);
    require_positive("height", height);
    require_positive("width", width);
    return std::make_unique<NetworkRun>(layers_, heads_[head], height, width);
  }

 private:
  std::vector<Layer> layers_;
  std::vector<std::vector<Stage>> heads_;
};

}  // namespace

std::unique_ptr<SparsePrior> make_sparse_prior(const PriorWeights& weights) {
  return std::make_unique<Network>(weights);
}

}  // namespace sparselens::detail
