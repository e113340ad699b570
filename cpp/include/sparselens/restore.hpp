// The kernels of image reconstruction: a Wiener data step for a lenslet sensor, the light-field
// point spread function (PSF), and a learned prior. They work in float, and are safe to use from
// several threads. A superpixel is the patch of sensor pixels behind one lenslet.
#pragma once
#include <array>
#include <complex>
#include <memory>
#include <vector>

#include "sparselens/matrix.hpp"
#include "sparselens/runtime.hpp"

namespace sparselens {

/// Wiener filters that estimate each block of an object from the 3x3 superpixels around it.
/// Every matrix multiplies row vectors from the right. Blocks at the border have their own filters:
/// along each axis, a block's place is 0 if it is inside, 1 if first, 2 if last, and 3 if it is the
/// only one. `places` is 3 or 4.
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

/// Measurements of a sensor, one row per superpixel, in row-major order.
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

  /// The measurements minus those that `estimate` would give.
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

/// One entry of a light-field PSF. A volume is split into planes, one for each depth and each
/// position within a lenslet. The sensor is split into views, one for each pixel of a superpixel.
/// A point in `plane` sends `weight` of its light to `view`, `down` and `across` lenslets away.
struct LayerTap {
  std::int32_t plane = 0, view = 0;
  std::int16_t down = 0, across = 0;
  float weight = 0;
};

/// The shape of the real planes, padded so that no shift wraps around. `cols` is even.
struct SpectrumShape {
  Index rows = 0, cols = 0;
};

/// The light-field PSF as a linear operator from planes to views. Inputs and outputs are discrete
/// Fourier transforms, of shape (planes or views, rows / 2 + 1, cols).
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

/// The weights of a small convolutional network, shaped as unrolled sparse coding, that works on
/// cells of 4x4 samples. Every matrix multiplies row vectors from the right. Each head is trained
/// for one kind of error; all heads share the 3x3 convolutions, `analysis` and `synthesis`.
struct PriorWeights {
  Index heads = 0, stages = 0, layers = 0;  ///< `layers` is per stage.
  MatrixView<float> embedding;              ///< (heads * stages * 49, features).
  MatrixView<float> analysis;               ///< (stages * layers * 9 * features, features).
  MatrixView<float> thresholds;             ///< (heads * stages * layers, features).
  MatrixView<float> synthesis;              ///< The shape of `analysis`.
  MatrixView<float> readout;                ///< (heads * stages * features, 16).
};

/// The network's state for one image, kept between stages. It must not outlive its SparsePrior.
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
