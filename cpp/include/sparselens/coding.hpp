// Sparse coding: the lasso, orthogonal matching pursuit (OMP), and recovery from quantised values.
// Signals and atoms are rows, so signals ~ codes * dictionary.
#pragma once
#include <memory>
#include <optional>
#include <vector>

#include "sparselens/matrix.hpp"
#include "sparselens/runtime.hpp"

namespace sparselens {

struct CodingOptions {
  MatrixView<bool> mask;  ///< True where observed, in the signals' shape. Empty means everywhere.
  bool positive = false;  ///< Keep every code at or above zero.
  Index first_row = 0;    ///< Error messages number the signals from this.
};

/// Minimise 0.5*||x - c D||^2 + alpha*sum(weights*|c|) + 0.5*l2*||c||^2 for each signal x.
struct LassoOptions : CodingOptions {
  std::optional<double> alpha;      ///< Give this or max_error.
  std::optional<double> max_error;  ///< Find each signal's alpha that leaves this residual norm.
  std::vector<double> weights;      ///< One per atom, from 0 to infinity. Empty means all ones.
  double l2 = 0;
  double tol = 1e-4;  ///< A signal has converged at gap <= tol * its objective.
};

template <class T> struct LassoResult {
  CsrMatrix<T> codes;         ///< One row per signal, one column per atom.
  std::vector<double> gap;    ///< Duality gap per signal: a bound on its objective's excess.
  std::vector<double> alpha;  ///< With max_error, the alpha found for each signal.
  Index unconverged = 0;      ///< Signals that missed tol, or could not reach max_error.
};

enum class OmpRule {
  correlation,  ///< The atom most correlated with the residual, as in scikit-learn.
  forward,      ///< The atom that lowers the residual most, as in SPAMS.
};

/// Add atoms one at a time, refitting all the codes, until either limit is met or no atom helps.
struct OmpOptions : CodingOptions {
  std::optional<Index> n_nonzero;   ///< The most atoms per signal.
  std::optional<double> max_error;  ///< Stop when the residual's norm falls to this.
  OmpRule rule = OmpRule::correlation;
};

template <class T> struct OmpResult {
  CsrMatrix<T> codes;
  std::vector<double> error;  ///< The norm of each residual, over the observed values.
  Index unconverged = 0;      ///< Signals that did not reach max_error.
};

/// A dictionary whose calls share one Gram matrix. Safe to use from several threads.
/// T is float or double. Bad arguments throw std::invalid_argument, which names them.
template <class T> class PreparedDictionary {
 public:
  virtual ~PreparedDictionary() = default;
  virtual LassoResult<T> lasso(MatrixView<T> signals, const LassoOptions& options,
                               const Execution& execution = {}) const = 0;
  virtual OmpResult<T> omp(MatrixView<T> signals, const OmpOptions& options,
                           const Execution& execution = {}) const = 0;

  /// Codes of at most n_nonzero atoms for signals whose values are only known to lie between
  /// `lower` and `upper`, which may be infinite. Signs alone give codes of unit norm.
  virtual CsrMatrix<T> recover_quantised(MatrixView<T> lower, MatrixView<T> upper, Index n_nonzero,
                                         const Execution& execution = {}) const = 0;
};

/// Copies the dictionary, whose atoms are rows and need not have unit norm.
template <class T> std::unique_ptr<PreparedDictionary<T>> prepare(MatrixView<T> dictionary);

/// left * right^T. With a sensing matrix on the right, it gives the atoms that code measurements.
template <class T>
Matrix<T> row_products(MatrixView<T> left, MatrixView<T> right, const Execution& execution = {});

template <class T>
LassoResult<T> lasso(MatrixView<T> signals, MatrixView<T> dictionary, const LassoOptions& options,
                     const Execution& execution = {}) {
  return prepare(dictionary)->lasso(signals, options, execution);
}

template <class T>
OmpResult<T> omp(MatrixView<T> signals, MatrixView<T> dictionary, const OmpOptions& options,
                 const Execution& execution = {}) {
  return prepare(dictionary)->omp(signals, options, execution);
}

}  // namespace sparselens
