#include "helpers.hpp"

TEST_CASE("patches at a stride that does not divide the cube return it") {
  const auto cube = random_matrix<float>(11, 13 * 5);
  const PatchGrid grid({11, 13, 5}, {4, 3, 2}, {3, 2, 2});
  Matrix<float> patches(grid.count(), grid.features()), sums(11, 13 * 5);
  grid.extract(cube.row(0), 0, grid.count(), patches.row(0));
  grid.accumulate(patches.view(), 0, sums.row(0));
  grid.average(sums.row(0));
  for (std::size_t i = 0; i < cube.values.size(); ++i)
    CHECK(sums.values[i] == doctest::Approx(cube.values[i]));
}

TEST_CASE("filters that copy each superpixel recover the sensor") {
  constexpr Index area = 9, rows = 4, cols = 7;
  Matrix<float> identity(area, area), coupling(9 * area, area), filters(9 * area, area),
      errors(9, area);
  for (Index i = 0; i < area; ++i) {
    identity.row(i)[i] = coupling.row(4 * area + i)[i] = 1;
    for (Index place = 0; place < 9; ++place) filters.row(place * area + i)[i] = 1;
  }
  const auto inverse = make_lenslet_inverse({identity.view(),
                                             identity.view(),
                                             coupling.view(),
                                             {0, 0, 0, 0, area, 0, 0, 0, 0},
                                             3,
                                             filters.view(),
                                             identity.view(),
                                             errors.view()});
  const auto sensor = random_matrix<float>(3 * rows, 3 * cols);
  const auto measured = inverse->measure(sensor.view(), 1);
  Matrix<float> estimate(sensor.rows, sensor.cols), correction = estimate;
  inverse->correct({measured.view(), rows, cols}, estimate.row(0), correction.row(0), {2, {}});
  CHECK(estimate.values == sensor.values);
  const auto residual = inverse->residual({measured.view(), rows, cols}, estimate.view());
  CHECK(residual.values == std::vector<float>(sensor.values.size()));
}

TEST_CASE("the prior follows a change of brightness, at sizes that are not whole tiles") {
  constexpr Index n = 16;
  const auto embedding = random_matrix<float>(49, n, 1, 0.2),
             taps = random_matrix<float>(9 * n, n, 2, 0.1);
  const auto thresholds = random_matrix<float>(1, n, 3, 0.1),
             readout = random_matrix<float>(n, 16, 4, 0.1);
  const auto prior = make_sparse_prior(
      {1, 1, embedding.view(), taps.view(), thresholds.view(), taps.view(), readout.view()});
  for (const auto& [height, width] : {std::pair(1, 1), std::pair(18, 71), std::pair(35, 6)}) {
    const auto start = random_matrix<float>(height, width);
    auto dark = start, bright = start;
    for (float& value : bright.values) value += 2;
    for (auto* picture : {&dark, &bright}) {
      prior->start(height, width)->improve(picture->row(0), start.row(0), start.row(0), {2, {}});
    }
    CHECK(dark.values != start.values);
    float worst = 0;
    for (Index i = 0; i < height * width; ++i)
      worst = std::max(worst, std::abs(bright.values[i] - dark.values[i] - 2));
    CHECK(worst < 1e-4);
  }
}
