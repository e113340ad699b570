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
      {1, 1, 1, embedding.view(), taps.view(), thresholds.view(), taps.view(), readout.view()});
  for (const auto& [height, width] : {std::pair(1, 1), std::pair(18, 71), std::pair(35, 6)}) {
    const auto start = random_matrix<float>(height, width);
    auto dark = start, bright = start;
    for (float& value : bright.values) value += 2;
    for (auto* picture : {&dark, &bright}) {
      prior->start(0, height, width)->improve(picture->row(0), start.row(0), start.row(0), {2, {}});
    }
    CHECK(dark.values != start.values);
    float worst = 0;
    for (Index i = 0; i < height * width; ++i)
      worst = std::max(worst, std::abs(bright.values[i] - dark.values[i] - 2));
    CHECK(worst < 1e-4);
  }
}

TEST_CASE("the convolutional solvers agree, with either boundary") {
  const auto image = random_matrix<float>(101, 2 * 23),
             filters = random_matrix<float>(5, 3 * 5 * 2, 1, 0.2);
  for (const bool periodic : {false, true}) {
    ConvOptions options{1.2, periodic};
    const auto best = conv_lasso<float>({image.view(), 2}, filters.view(), 3, options, {2, {}});
    CHECK(best.converged);
    options.max_iter = 40;
    for (const auto solver : {ConvSolver::admm, ConvSolver::proximal}) {
      options.solver = solver;
      const auto other = conv_lasso<float>({image.view(), 2}, filters.view(), 3, options);
      CHECK(other.objective == doctest::Approx(best.objective).epsilon(0.01));
    }
  }
  const auto learner = make_filter_learner<float>({4, 3, 2, 2, 1.0});
  const double first = learner->step_on({image.view(), 2}).objective;
  CHECK(learner->step_on({image.view(), 2}).objective < first);
}

TEST_CASE("ADMM reaches the minimum at any size, on any number of threads") {
  // Between them, these sides take every path through the Fourier transform.
  const std::pair<Index, Index> shapes[] = {{1, 17}, {19, 1}, {2, 49}, {37, 12}, {34, 15}};
  for (const auto& [height, width] : shapes) {
    const Index lines = std::min<Index>(height, 2), across = std::min<Index>(width, 3);
    const auto image = random_matrix<double>(height, 2 * width),
               filters = random_matrix<double>(3, lines * across * 2, 1, 0.5);
    const auto solve = [&](int n_threads) {
      return conv_lasso<double>({image.view(), 2}, filters.view(), lines,
                                {0.3, true, ConvSolver::admm, 1e-6}, {n_threads, {}});
    };
    const auto alone = solve(1);
    CHECK(alone.converged);
    CHECK(alone.codes.values == solve(2).codes.values);
  }
}

TEST_CASE("the codec returns a plane, and any bytes are safe to decode") {
  std::array<Matrix<float>, 4> predictors, atoms;
  CodecModel model;
  for (int size = 0; size < 4; ++size) {
    const Index side = 4 << size;
    predictors[size] = {2 * (4 * side + 4), side * side};
    atoms[size] = {2 * 16, side * side};
    for (Index k = 0; k < 32; ++k) atoms[size].row(k)[k % 16] = 1;
    model.sizes[size] = {2, predictors[size].view(), atoms[size].view()};
  }
  const auto codec = make_codec(model);
  const auto plane = random_matrix<float>(37, 45);
  auto stream = codec->encoder(plane.view())->encode(0.01f, 0.1f, true);
  const MatrixView<std::uint8_t> bytes{stream.data(), 1, Index(stream.size())};
  const auto decoded = codec->decode(bytes, 37, 45, 0.01f);
  for (std::size_t i = 0; i < plane.values.size(); ++i)
    REQUIRE(std::abs(decoded.values[i] - plane.values[i]) < 0.02);

  std::mt19937 random(0);
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    stream[random() % (trial % 2 ? 8 : stream.size())] = std::uint8_t(random());
    try {
      codec->decode(bytes, 37, 45, 0.01f);
    } catch (const std::invalid_argument&) {
      ++refused;
    }
  }
  CHECK(refused > 0);
}

TEST_CASE("an entry of a light-field PSF turns each frequency by its shift") {
  using Complex = std::complex<float>;
  constexpr Index planes = 19, views = 3;
  const std::vector<LayerTap> taps{
      {0, 0, 0, 0, 1}, {18, 0, -3, 2, 0.5}, {17, 2, 1, -4, 2}, {2, 2, 2, 3, -1}};
  const auto response = make_layered_response(taps, planes, views);
  for (const SpectrumShape shape : {SpectrumShape{1, 2}, {9, 6}, {12, 16}}) {
    const Index area = (shape.rows / 2 + 1) * shape.cols;
    const std::vector<Complex> ones(planes * area, 1);
    std::vector<Complex> seen(views * area), back(planes * area);
    response->forward(ones.data(), shape, seen.data(), {2, {}});
    response->adjoint(ones.data(), shape, back.data(), {1, {}});
    for (const LayerTap& tap : taps) {
      for (Index f = 0; f < area; ++f) {
        const double turns = double(f / shape.cols * tap.down) / double(shape.rows) +
                             double(f % shape.cols * tap.across) / double(shape.cols);
        const Complex gain = tap.weight * Complex(std::polar(1.0, -2 * std::acos(-1.0) * turns));
        seen[tap.view * area + f] -= gain;
        back[tap.plane * area + f] -= std::conj(gain);
      }
    }
    for (const auto& left : {seen, back}) {
      CHECK(std::all_of(left.begin(), left.end(), [](Complex z) { return std::abs(z) < 1e-5; }));
    }
  }
  CHECK_THROWS_AS(make_layered_response(taps, 18, views), std::invalid_argument);
}
