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
