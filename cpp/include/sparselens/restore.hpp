// The two halves of a reconstruction: a data step for a lenslet sensor, and a learned prior.
// Both work in float, on one plane at a time, and are safe to use from several threads.
#pragma once
#include <array>
#include <complex>
#include <memory>
#include <vector>

#include "sparselens/matrix.hpp"
#include "sparselens/runtime.hpp"

namespace sparselens {

/// Wiener filters that estimate each block of an object from the 3x3 superpixels around it.
/// Every matrix acts on rows. A block's place along an axis is 0 inside, 1 first, 2 last, and 3
/// alone; `places` is 3 or 4.
struct LensletFilters {
  MatrixView<float> projection;  ///< (pixels, directions): a superpixel to its measurements.
  MatrixView<float> analysis;    ///< (samples, components): a block to its components.
  MatrixView<float> coupling;    ///< (9 * components, directions): to the 3x3 superpixels around.
  std::array<Index, 9> ranks{};  ///< How many measurements of each superpixel a filter reads.
  Index places = 3;
  MatrixView<float> filters;    ///< (places * places * sum of ranks, terms).
  MatrixView<float> synthesis;  ///< (terms, samples).
  MatrixView<float> errors;     ///< (places * places, samples), in units of the contrast.
};

/// Measurements of a sensor, one row a superpixel, in row-major order.
struct LensletGrid {
  MatrixView<float> measurements;
  Index rows = 0, cols = 0;
};

class LensletInverse {
 public:
  virtual ~LensletInverse() = default;
  virtual Index block_size() const = 0;

  /// Projects each superpixel of a rectified sensor image, and multiplies by `gain`.
  virtual Matrix<float> measure(MatrixView<float> sensor, float gain,
                                const Execution& execution = {}) const = 0;

  /// The measurements less those that `estimate` would give.
  virtual Matrix<float> residual(const LensletGrid& grid, MatrixView<float> estimate,
                                 const Execution& execution = {}) const = 0;

  /// Writes the Wiener estimate of what explains a residual to `correction`, and adds it to
  /// `estimate`. Both hold grid.rows x grid.cols blocks.
  virtual void correct(const LensletGrid& residual, float* estimate, float* correction,
                       const Execution& execution = {}) const = 0;

  /// Writes the expected error of each sample of the Wiener estimate.
  virtual void expected_error(Index rows, Index cols, float* error,
                              const Execution& execution = {}) const = 0;
};

std::unique_ptr<LensletInverse> make_lenslet_inverse(const LensletFilters& filters);

/// A volume has a plane for each depth and each sample of a lenslet, and a sensor has a view for
/// each pixel of a superpixel. A point of a plane sends `weight` to a view, this far from its
/// place.
struct LayerTap {
  std::int32_t plane = 0, view = 0;
  std::int16_t down = 0, across = 0;
  float weight = 0;
};

/// Of real planes, padded so that no tap wraps around. `cols` is even.
struct SpectrumShape {
  Index rows = 0, cols = 0;
};

/// The sum of the taps, between discrete Fourier transforms of (count, rows / 2 + 1, cols).
class LayeredResponse {
 public:
  virtual ~LayeredResponse() = default;
  virtual void forward(const std::complex<float>* planes, SpectrumShape shape,
                       std::complex<float>* views, const Execution& execution = {}) const = 0;
  virtual void adjoint(const std::complex<float>* views, SpectrumShape shape,
                       std::complex<float>* planes, const Execution& execution = {}) const = 0;
};

std::unique_ptr<LayeredResponse> make_layered_response(const std::vector<LayerTap>& taps,
                                                       Index planes, Index views);

/// A cascade of convolutional dictionaries on cells of 4x4 samples. Every matrix acts on rows.
/// The heads share the dictionaries, and each serves one kind of error.
struct PriorWeights {
  Index heads = 0, stages = 0, layers = 0;  ///< Layers a stage.
  MatrixView<float> embedding;              ///< (heads * stages * 49, features).
  MatrixView<float> analysis;               ///< (stages * layers * 9 * features, features).
  MatrixView<float> thresholds;             ///< (heads * stages * layers, features).
  MatrixView<float> synthesis;              ///< The shape of `analysis`.
  MatrixView<float> readout;                ///< (heads * stages * features, 16).
};

/// The prior at work on one picture. It must not outlive its SparsePrior.
class PriorRun {
 public:
  virtual ~PriorRun() = default;

  /// Applies the next stage to `estimate`, given the data step's last correction and its hint,
  /// such as the expected error. All three have the run's shape.
  virtual void improve(float* estimate, const float* correction, const float* hint,
                       const Execution& execution = {}) = 0;
};

class SparsePrior {
 public:
  virtual ~SparsePrior() = default;
  virtual Index stages() const = 0;
  virtual std::unique_ptr<PriorRun> start(Index head, Index height, Index width) const = 0;
};

std::unique_ptr<SparsePrior> make_sparse_prior(const PriorWeights& weights);

}  // namespace sparselens
