#include "detail/dense.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <memory>

#include "detail/parallel.hpp"

namespace sparselens::detail {
namespace {

/// A row-major matrix is its own transpose in Eigen's column-major order.
Eigen::Map<Eigen::MatrixXd> as_transposed(Matrix<double>& m) {
  return {m.values.data(), m.cols, m.rows};
}
Eigen::Map<const Eigen::MatrixXd> as_transposed(MatrixView<double> m) {
  return {m.data, m.cols, m.rows};
}

Spectrum symmetric_spectrum(const Matrix<double>& m, const Execution& execution) {
  const auto shared = std::make_shared<Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd>>();
  run_while_polling([shared, m] { shared->compute(as_transposed(m.view())); }, execution);
  const auto& solver = *shared;
  const Eigen::VectorXd values = solver.eigenvalues().reverse();
  Spectrum spectrum{{values.begin(), values.end()}, {m.rows, m.rows}};
  as_transposed(spectrum.vectors) = solver.eigenvectors().rowwise().reverse();
  spectrum.truncate(64 * epsilon<double> * values[0]);
  return spectrum;
}

/// Solves (gram + shifts[i] * I) x = row i of `rows` in place, by conjugate gradients, until each
/// residual has fallen by the factor goals[i]. Codes of different atoms are only weakly correlated,
/// so the diagonal is a good preconditioner.
void solve_shifted(const PackedMatrix<double>& gram, const std::vector<double>& diagonal,
                   const double* shifts, const double* goals, Eigen::Ref<Eigen::MatrixXd> rows) {
  const Index n = rows.rows();
  const Eigen::Map<const Eigen::ArrayXd> scale(diagonal.data(), n);
  Eigen::MatrixXd residuals = rows, steps = Eigen::MatrixXd::Zero(n, rows.cols()), images = steps;
  Eigen::VectorXd energies(rows.cols()), targets(rows.cols()), preconditioned(n);
  // Summed in `rows`, the rounding would depend on where that happens to lie in memory.
  Eigen::MatrixXd solutions = steps;
  // Larger shifts come first and take longer, so the unfinished systems form a prefix.
  for (Index live = rows.cols(), iteration = 0; live > 0 && iteration < 8 * n + 64; ++iteration) {
    Index unfinished = 0;
    for (Index i = 0; i < live; ++i) {
      preconditioned = residuals.col(i).array() / (scale + shifts[i]);
      const double energy = preconditioned.dot(residuals.col(i));
      if (iteration == 0) targets[i] = energy * goals[i] * goals[i];
      const double keep = iteration > 0 && energies[i] > 0 ? energy / energies[i] : 0;
      steps.col(i) = preconditioned + keep * steps.col(i);
      energies[i] = energy;
      if (energy > targets[i]) unfinished = i + 1;
    }
    live = unfinished;
    gram.multiply(steps.data(), n, live, images.data(), n);
    for (Index i = 0; i < live; ++i) {
      images.col(i) += shifts[i] * steps.col(i);
      const double curvature = images.col(i).dot(steps.col(i));
      const double length = curvature > 0 ? energies[i] / curvature : 0;
      solutions.col(i) += length * steps.col(i);
      residuals.col(i) -= length * images.col(i);
    }
  }
  rows = solutions;
}

}  // namespace

void Spectrum::truncate(double floor) {
  vectors.rows = 1 + std::count_if(values.begin() + 1, values.end(),
                                   [&](double value) { return value > floor; });
  values.resize(vectors.rows);
  vectors.values.resize(vectors.rows * vectors.cols);
}

Spectrum right_spectrum(MatrixView<double> m, const Execution& execution) {
  if (m.rows >= m.cols)
    return symmetric_spectrum(gram_of_rows(transpose(m).view(), execution), execution);
  Spectrum spectrum = symmetric_spectrum(gram_of_rows(m, execution), execution);
  spectrum.vectors =
      with_unit_rows("sensing", product(spectrum.vectors.view(), m, execution).view());
  return spectrum;
}

Matrix<double> solve_sylvester(Matrix<double> gram, const Spectrum& penalty, double weight,
                               Matrix<double> right, double tolerance, const Execution& execution) {
  const Index n = gram.rows;
  std::vector<double> diagonal(n), shifts, goals;
  for (Index k = 0; k < n; ++k) diagonal[k] = gram.row(k)[k];
  const double least = *std::min_element(diagonal.begin(), diagonal.end());
  for (const double value : penalty.values) {
    if (!(weight * value > tolerance * least)) break;
    shifts.push_back(weight * value);
    goals.push_back(tolerance * std::max(1.0, least / shifts.back()));
  }
  const auto packed = shifts.empty() ? PackedMatrix<double>() : PackedMatrix<double>(gram.view());

  // First without the penalty.
  auto factored = as_transposed(gram);
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> factor(factored);
  if (factor.info() != Eigen::Success) refuse("the codes do not determine the atoms: use damping");
  Matrix<double> columns = transpose(right.view());
  parallel_for(columns.rows, 200, execution, [&](Index first, Index last, int) {
    auto band = as_transposed(columns).middleCols(first, last - first);
    factor.solveInPlace(band);
    as_transposed(right).middleRows(first, last - first) = band.transpose();
  });
  if (shifts.empty()) return right;

  // Along eigenvector i of P, that solution d changes by c, where (gram + shift_i) c = -shift_i d.
  const MatrixView<double> directions{penalty.vectors.row(0), std::ssize(shifts), right.cols};
  Matrix<double> change = transpose(
      PackedMatrix<double>::transposed(directions).multiply(right.view(), execution).view());
  parallel_for(change.rows, 36, execution, [&](Index first, Index last, int) {
    for (Index i = first; i < last; ++i) as_transposed(change).col(i) *= -shifts[i];
    solve_shifted(packed, diagonal, &shifts[first], &goals[first],
                  as_transposed(change).middleCols(first, last - first));
  });
  as_transposed(right) +=
      as_transposed(product(transpose(change.view()).view(), directions, execution).view());
  return right;
}

void solve_positive_definite(Matrix<double>& matrix, std::vector<double>& right) {
  auto factored = as_transposed(matrix);
  Eigen::Map<Eigen::MatrixXd> columns(right.data(), matrix.rows, std::ssize(right) / matrix.rows);
  Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>>(factored).solveInPlace(columns);
}

Matrix<double> transpose(MatrixView<double> m) {
  Matrix<double> result(m.cols, m.rows);
  constexpr Index band = 16;
  for (Index first = 0; first < m.rows; first += band) {
    const Index count = std::min(band, m.rows - first);
    as_transposed(result).middleRows(first, count) =
        as_transposed(m).middleCols(first, count).transpose();
  }
  return result;
}

Matrix<double> gram_of_rows(MatrixView<double> m, const Execution& execution) {
  Matrix<double> gram(m.rows, m.rows);
  gram_matrix(m.data, m.cols, PackedMatrix<double>::transposed(m), gram.row(0), m.rows, execution);
  return gram;
}

Matrix<double> with_unit_rows(const char* name, MatrixView<double> m) {
  Matrix<double> result(m.rows, m.cols);
  for (Index i = 0; i < m.rows; ++i) copy_with_unit_norm(name, i, m.row(i), m.cols, result.row(i));
  return result;
}

}  // namespace sparselens::detail
