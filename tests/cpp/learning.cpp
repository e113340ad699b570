#include "helpers.hpp"

TEST_CASE_TEMPLATE("learners improve, and resume exactly on other threads", T, float, double) {
  const auto signals = random_matrix<T>(3000, 19);
  const auto sensing = random_matrix<double>(23, 19, 1);
  DlisOptions dlis;
  dlis.n_atoms = 70;
  dlis.alpha = 3;
  using Make = std::function<std::unique_ptr<Learner>(LearnerState)>;
  const Make makers[] = {
      [&](LearnerState start) { return make_ksvd(signals.view(), {5, 3}, start); },
      [&](LearnerState start) { return make_ksvd(signals.view(), {70, 3, 0.1}, start); },
      [&](LearnerState start) { return make_online(signals.view(), {70, 0.5}, start); },
      [&](LearnerState start) { return make_dlis(signals.view(), sensing.view(), dlis, start); },
  };
  for (const Make& make : makers) {
    const auto whole = make({});
    const StepReport first = whole->step({1, {}});
    const auto resumed = make(whole->state());
    StepReport last;
    for (int step = 0; step < 3; ++step) {
      last = whole->step({1, {}});
      resumed->step({3, {}});
    }
    CHECK(last.objective < first.objective);
    CHECK(resumed->state().atoms.values == whole->state().atoms.values);
  }
}

TEST_CASE("the gradient vanishes after the learning step") {
  const auto signals = random_matrix<double>(40, 9), codes = random_matrix<double>(40, 11, 1);
  const auto sensing = random_matrix<double>(5, 9, 2), start = random_matrix<double>(11, 9, 3);
  const DlisProblem problem{signals.view(), codes.view(), sensing.view(), 0.3};
  const auto atoms = dlis_update(problem, start.view(), 0);
  for (const double slope : dlis_gradient(problem, atoms.view()).values)
    CHECK(std::abs(slope) < 1e-10);
  CHECK(coherence(sensing.view(), sensing.view()) == doctest::Approx(1));
}

TEST_CASE("coupled learning draws the two views' codes together") {
  const auto low = random_matrix<float>(300, 5), high = random_matrix<float>(300, 19, 1);
  const auto learner = make_coupled(low.view(), high.view(), {21, 0.1});
  const double first = learner->step({2, {}}).primal;
  for (int i = 0; i < 20; ++i) learner->step();
  CHECK(learner->step().primal < first / 2);
  CHECK_THROWS_AS(make_coupled(low.view(), {high.row(0), 9, 19}, {21, 0.1}), std::invalid_argument);
}

TEST_CASE("an anchored map applies the regressor of the nearest anchor") {
  const float identity[] = {1, 0, 0, 1}, regressors[] = {2, 0, 0, 0, 3, 0}, last[] = {0, 0, 0, 1};
  const float rows[] = {5, 1, 1, -4};
  const auto map = make_anchored_map(
      {{identity, 2, 2}, {identity, 2, 2}, {regressors, 6, 1}, {last, 4, 1}, true});
  CHECK(map->apply({rows, 2, 2}, 1).values == std::vector<float>{10, -12});
}

TEST_CASE("signals held elsewhere give the steps of signals held here") {
  const auto signals = random_matrix<double>(900, 7);
  const OnlineOptions options{12, 0.4};
  const auto fetch = [&](const std::vector<Index>& rows) {
    Matrix<double> found(std::ssize(rows), signals.cols);
    for (Index i = 0; i < found.rows; ++i)
      std::copy_n(signals.row(rows[i]), signals.cols, found.row(i));
    return found;
  };
  const auto means = [&](const std::vector<Index>& rows, const Matrix<double>& atoms) {
    return batch_means(fetch(rows).view(), atoms.view(), options);
  };
  const auto here = make_online(signals.view(), options);
  const auto there =
      make_remote_online<double>({signals.rows, signals.cols, fetch, means}, options);
  for (int step = 0; step < 4; ++step)
    CHECK(there->step().objective == doctest::Approx(here->step().objective));
}
