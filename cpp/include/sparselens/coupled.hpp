// Coupled dictionaries: one for a low-resolution input and one for its high-resolution target, with
// shared codes. Anchored regression is the quick way to predict the target from the input.
#pragma once
#include <array>
#include <cstdint>
#include <memory>

#include "sparselens/matrix.hpp"
#include "sparselens/runtime.hpp"

namespace sparselens {

/// Minimise 0.5*||Sh - Wh Dh||^2 + 0.5*||Sl - Wl Dl||^2 + alpha*(||P||_1 + ||Q||_1), subject to
/// P = Wh, Q = Wl, Wh = Wl and atoms of norm at most 1. S holds the signals, W their codes and D
/// the atoms; h and l mark the high and the low resolution.
struct CoupledOptions {
  Index n_atoms = 0;
  double alpha = 0.1;
  std::array<double, 3> penalties{0.4, 0.4, 0.8};  ///< c1, c2 and c3, for the three equalities.
  std::uint64_t seed = 0;
};

/// Empty parts start afresh: the atoms as random pairs of signals, and the rest as zeros.
template <class T> struct CoupledState {
  Matrix<double> low, high;
  /// (signals, 4 * atoms): Wh - Y1/c1 and Wl - Y2/c2, whose soft thresholds are P and Q; Wl; Y3.
  Matrix<T> variables;
};

/// Means over the signals.
struct CoupledReport {
  double objective = 0;
  double primal = 0;  ///< RMS of the three equalities' errors.
  double dual = 0;    ///< RMS of the changes in P, Q and Wl, each times its penalty.
  double nonzeros = 0;
};

/// A step is one iteration of ADMM over all the signals, which are borrowed.
template <class T> class CoupledLearner {
 public:
  virtual ~CoupledLearner() = default;
  virtual CoupledReport step(const Execution& execution = {}) = 0;
  virtual const CoupledState<T>& state() const = 0;
};

template <class T>
std::unique_ptr<CoupledLearner<T>> make_coupled(MatrixView<T> low, MatrixView<T> high,
                                                const CoupledOptions& options,
                                                CoupledState<T> start = {});

/// Anchored regression (Timofte, De Smet and Van Gool, 2014). A row x has the features
/// f = [x P, 1]. With R the mean regressor of the anchors nearest to f, its result is [f, f R] S.
struct AnchoredWeights {
  MatrixView<float> projection;  ///< P: (inputs, features - 1).
  MatrixView<float> anchors;     ///< (anchors, the first few features), of unit norm.
  MatrixView<float> regressors;  ///< (anchors * features, terms).
  MatrixView<float> synthesis;   ///< S: (features + terms, outputs).
  bool symmetric = false;        ///< An anchor also matches its own negative.
};

struct AnchoredRows {
  Matrix<float> features;
  Matrix<std::int32_t> anchors;  ///< The nearest first.
};

class AnchoredMap {
 public:
  virtual ~AnchoredMap() = default;
  virtual Matrix<float> apply(MatrixView<float> rows, Index n_anchors,
                              const Execution& execution = {}) const = 0;

  /// The first half of `apply`, for training.
  virtual AnchoredRows nearest(MatrixView<float> rows, Index n_anchors,
                               const Execution& execution = {}) const = 0;
};

std::unique_ptr<AnchoredMap> make_anchored_map(const AnchoredWeights& weights);

}  // namespace sparselens
