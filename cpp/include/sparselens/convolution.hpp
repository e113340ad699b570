// Convolutional sparse coding: a whole image as a sum of filters, each convolved with a sparse map.
#pragma once
#include <cstdint>
#include <memory>

#include "sparselens/learning.hpp"

namespace sparselens {

/// Rows are (width * channels) long. A filter has the image's channels, and one map for them all.
template <class T> struct ConvImage {
  MatrixView<T> values;
  Index channels = 1;
  MatrixView<bool> mask{};  ///< True where observed, in the shape of `values`. Empty is everywhere.
};

enum class ConvSolver {
  working_set,  ///< Coordinate descent on the few columns of the block-Toeplitz matrix in use.
  admm,         ///< With the mask split off, and its linear system solved in the Fourier domain.
  proximal,     ///< Accelerated proximal gradient (FISTA).
};

/// Minimise 0.5*||mask * (image - sum_k filter_k * map_k)||^2 + alpha*sum_k ||map_k||_1.
struct ConvOptions {
  double alpha = 0;
  /// Maps have the image's size and wrap around. Otherwise they are larger by the filters' size
  /// less one, and the image is the valid part of their convolutions.
  bool periodic = false;
  ConvSolver solver = ConvSolver::working_set;
  double tol = 1e-3;  ///< Stop at gap <= tol * objective.
  Index max_iter = 5000;
  /// From 0 to 1. After solving, refit the non-zero codes with the penalty (1 - debias) * alpha,
  /// which undoes their shrinkage. The gap and the objective are those from before the refit.
  double debias = 0;
};

template <class T> struct ConvResult {
  CsrMatrix<T> codes;       ///< One row per position, in row-major order; one column per filter.
  Matrix<T> approximation;  ///< In the image's shape, also where it was not observed.
  double objective = 0, gap = 0;
  Index iterations = 0;
  bool converged = false;
};

/// Each row of `filters` is one filter, flattened from (filter_height, width, channels).
template <class T>
ConvResult<T> conv_lasso(const ConvImage<T>& image, MatrixView<T> filters, Index filter_height,
                         const ConvOptions& options, const Execution& execution = {});

struct FilterOptions {
  Index n_filters = 0, height = 0, width = 0, channels = 1;
  double alpha = 0;
  std::uint64_t seed = 0;
};

/// Online learning of filters of unit norm, with masked boundaries. They are the state's atoms.
template <class T> class FilterLearner {
 public:
  virtual ~FilterLearner() = default;
  /// The report has means over the observed pixels. A batch of images can be one tall image, with
  /// unobserved rows between them.
  virtual StepReport step_on(const ConvImage<T>& image, const Execution& execution = {}) = 0;
  virtual const LearnerState& state() const = 0;
};

template <class T>
std::unique_ptr<FilterLearner<T>> make_filter_learner(const FilterOptions& options,
                                                      LearnerState start = {});

}  // namespace sparselens
