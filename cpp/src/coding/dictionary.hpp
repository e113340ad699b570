// A dictionary in the forms that the solvers read: atoms of unit norm, in one precision.
#pragma once
#include <mutex>
#include <tuple>

#include "detail/product.hpp"
#include "sparselens/coding.hpp"

namespace sparselens::detail {

/// Rows of correlations are padded to a multiple of this, whatever the instruction set.
inline constexpr Index atom_padding = 32;

template <class W> struct UnitAtoms {
  Index count = 0, features = 0;
  Index padded = 0;  ///< `count`, rounded up to atom_padding.
  Index stride = 0;  ///< Between rows of the Gram matrix.
  Buffer<W> rows;
  std::vector<double> inverse_norms;  ///< Of the original atoms; 0 for a zero atom.
  // These two stay empty until a call is large enough to repay them.
  PackedMatrix<W> transposed;
  Buffer<W> gram;

  const W* atom(Index j) const { return rows.data() + j * features; }
  void correlate(const W* values, W* out) const {
    multiply_rows<W>({rows.data(), count, features}, values, out);
  }
};

/// The atoms as one call sees them. A form is null if the call works without it.
template <class W> struct AtomsInUse {
  const UnitAtoms<W>& atoms;
  const PackedMatrix<W>* transposed;
  const W* gram;

  /// The products of `count` rows with all the atoms, as padded rows.
  void correlate(const W* rows, Index count, W* out) const {
    if (transposed) return transposed->multiply(rows, atoms.features, count, out, atoms.padded);
    for (Index i = 0; i < count; ++i)
      atoms.correlate(rows + i * atoms.features, out + i * atoms.padded);
  }
};

/// Builds each form when it is first needed.
template <class T> class AtomStore {
 public:
  explicit AtomStore(MatrixView<T> dictionary);

  /// The shape of the dictionary.
  Index rows, cols;

  /// `cost` is that of a signal without a Gram matrix, in rows of making one; 0 if it cannot use
  /// one.
  template <class W>
  AtomsInUse<W> use(Index n_signals, double cost, const Execution& execution) const;

 private:
  Matrix<T> original_;  ///< Only kept if its form in double precision is still to be made.
  /// Polling runs the caller's code under it, and that code may use the store.
  mutable std::recursive_mutex mutex_;
  mutable std::tuple<UnitAtoms<float>, UnitAtoms<double>> forms_;
  mutable double direct_cost_ = 0;
};

// The batch solvers behind PreparedDictionary. `execution` must name its number of threads.

template <class T>
LassoResult<T> solve_lasso(const AtomStore<T>& store, MatrixView<T> signals,
                           const LassoOptions& options, const Execution& execution);

template <class T>
OmpResult<T> solve_omp(const AtomStore<T>& store, MatrixView<T> signals, const OmpOptions& options,
                       const Execution& execution);

template <class T>
CsrMatrix<T> solve_quantised(const AtomStore<T>& store, MatrixView<T> lower, MatrixView<T> upper,
                             Index n_nonzero, const Execution& execution);

}  // namespace sparselens::detail
