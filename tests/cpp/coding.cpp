#include <sparselens/eigen.hpp>

#include "helpers.hpp"

namespace {

/// Each atom's inner product with the observed residual of one signal.
template <class T>
std::vector<double> correlations(const Matrix<T>& signals, const Matrix<T>& atoms,
                                 const CsrMatrix<T>& codes, MatrixView<bool> mask, Index row) {
  std::vector<double> result(atoms.rows);
  for (Index f = 0; f < atoms.cols; ++f) {
    if (mask.data && !mask.row(row)[f]) continue;
    double residual = signals.row(row)[f];
    for (Index e = codes.indptr[row]; e < codes.indptr[row + 1]; ++e) {
      residual -= double(codes.values[e]) * atoms.row(codes.indices[e])[f];
    }
    for (Index j = 0; j < atoms.rows; ++j) result[j] += residual * atoms.row(j)[f];
  }
  return result;
}

}  // namespace

TEST_CASE_TEMPLATE("codes are optimal at sizes that do not fill a vector", T, float, double) {
  const double slack = sizeof(T) == 4 ? 1e-3 : 1e-9;
  for (unsigned seed = 0; seed < 48; ++seed) {
    CAPTURE(seed);
    const Index count = seed % 3 ? 1 : 37, features = 1 + seed * 7 % 53,
                n_atoms = 1 + seed * 31 % 170;
    const auto signals = random_matrix<T>(count, features, seed),
               atoms = random_matrix<T>(n_atoms, features, seed + 99);
    const auto observed = std::make_unique<bool[]>(count * features);
    for (Index i = 0; i < count * features; ++i) observed[i] = i % 5 != 2;
    const CodingOptions shared{
        seed % 4 ? MatrixView<bool>{} : MatrixView<bool>{observed.get(), count, features},
        seed % 5 == 0};
    const auto dictionary = prepare(atoms.view());

    const double alpha = seed % 2 ? 0.3 : 0.003;
    const auto lasso = dictionary->lasso(signals.view(), {shared, alpha, {}, {}}, {3, {}});
    CHECK(lasso.unconverged == 0);
    const auto rule = seed % 2 ? OmpRule::forward : OmpRule::correlation;
    const auto omp = dictionary->omp(signals.view(), {shared, Index(seed), {}, rule}, {3, {}});
    double worst = 0;
    for (Index row = 0; row < count; ++row) {
      for (const double c : correlations(signals, atoms, lasso.codes, shared.mask, row)) {
        worst = std::max(worst, (shared.positive ? c : std::abs(c)) - alpha);
      }
      const auto left = correlations(signals, atoms, omp.codes, shared.mask, row);
      for (Index e = omp.codes.indptr[row]; e < omp.codes.indptr[row + 1]; ++e) {
        worst = std::max(worst, std::abs(left[omp.codes.indices[e]]));
      }
    }
    CHECK(worst < slack);
  }
}

TEST_CASE("an error target and intervals, through Eigen's matrices") {
  const Eigen::MatrixXd atoms = Eigen::MatrixXd::Identity(3, 3), signal = Eigen::Vector3d(3, 0, -2);
  const auto dictionary = prepare(view_of_columns(atoms));
  const auto codes =
      to_eigen(dictionary->lasso(view_of_columns(signal), {{}, {}, std::sqrt(2.0), {}}).codes);
  CHECK(codes.coeff(0, 0) == doctest::Approx(2));
  CHECK(codes.coeff(0, 2) == doctest::Approx(-1));

  const Eigen::MatrixXd lower = signal.array() - 0.1, upper = signal.array() + 0.1;
  const auto inside =
      to_eigen(dictionary->recover_quantised(view_of_columns(lower), view_of_columns(upper), 2));
  CHECK(std::abs(inside.coeff(0, 0) - 3) < 0.1);
}

TEST_CASE("bad arguments throw the messages that Python shows") {
  auto signals = random_matrix<double>(500, 4);
  const auto atoms = random_matrix<double>(6, 4);
  const OmpOptions two{{}, 2, {}};
  CHECK_THROWS_WITH_AS(omp(signals.view(), atoms.view(), {}), "give n_nonzero, max_error or both",
                       std::invalid_argument);
  CHECK_THROWS_WITH_AS(omp(signals.view(), {atoms.row(0), 4, 6}, two),
                       "signals has shape (500, 4) and dictionary has shape (4, 6), but they need "
                       "the same number of columns: signals and atoms are rows",
                       std::invalid_argument);
  signals.row(321)[1] = NAN;
  CHECK_THROWS_WITH_AS(omp(signals.view(), atoms.view(), two),
                       "signals has NaN or infinity in row 321", std::invalid_argument);
}

TEST_CASE("a poll that throws cancels the call") {
  const auto signals = random_matrix<double>(2000, 40), atoms = random_matrix<double>(300, 40);
  const Execution cancelled{3, [] { throw 7; }};
  CHECK_THROWS_AS(omp(signals.view(), atoms.view(), {{}, 5, {}}, cancelled), int);
}
