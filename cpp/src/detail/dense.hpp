// Dense factorisations. Only dense.cpp includes Eigen, which is slow to compile.
#pragma once
#include <vector>

#include "detail/product.hpp"
#include "kernels.hpp"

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

Matrix<double> with_unit_rows(const char* name, MatrixView<double> m);

}  // namespace sparselens::detail
