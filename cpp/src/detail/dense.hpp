// Dense linear algebra. Only dense.cpp includes Eigen, which is slow to compile.
#pragma once
#include <vector>

#include "detail/checks.hpp"
#include "detail/product.hpp"

namespace sparselens::detail {

/// Eigenvalues, largest first, and eigenvectors as rows.
struct Spectrum {
  std::vector<double> values;
  Matrix<double> vectors;

  /// Keeps the pairs whose value exceeds `floor`, and at least one.
  void truncate(double floor);
};

/// The spectrum of m^T m, without the pairs that are lost in rounding.
Spectrum right_spectrum(MatrixView<double> m, const Execution& execution);

/// Solves  gram * D + weight * D * P = right  for D, where `penalty` is the spectrum of P and
/// `gram` is positive definite. `tolerance` is the relative error allowed in the penalty's effect.
Matrix<double> solve_sylvester(Matrix<double> gram, const Spectrum& penalty, double weight,
                               Matrix<double> right, double tolerance, const Execution& execution);

/// Solves in place for each of the rows in `right`. Only the upper triangle of `matrix` is read,
/// and it is overwritten.
void solve_positive_definite(Matrix<double>& matrix, std::vector<double>& right);

Matrix<double> transpose(MatrixView<double> m);

inline Matrix<double> product(MatrixView<double> a, MatrixView<double> b,
                              const Execution& execution) {
  return PackedMatrix<double>(b).multiply(a, execution);
}

/// m * m^T.
Matrix<double> gram_of_rows(MatrixView<double> m, const Execution& execution);

/// Returns the row's norm. A zero row stays zero. `out` may be `values`.
template <class T, class W>
double copy_with_unit_norm(const char* name, Index row, const T* values, Index n, W* out) {
  const double energy = dot(values, values, n);
  if (energy > 1e-280 && energy < 1e280) {
    const double norm = std::sqrt(energy);
    copy_scaled(values, n, 1 / norm, out);
    return norm;
  }
  // The squares underflow or overflow, or the row is zero or not finite.
  const double peak = finite_peak(name, row, values, n);
  for (Index i = 0; i < n; ++i) out[i] = peak > 0 ? W(values[i] / peak) : W{0};
  return peak > 0 ? peak * copy_with_unit_norm(name, row, out, n, out) : 0;
}

Matrix<double> with_unit_rows(const char* name, MatrixView<double> m);

}  // namespace sparselens::detail
