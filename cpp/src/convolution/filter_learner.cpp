// Each step codes a batch roughly, and moves each filter in turn toward the best fit of its
// residual. The moves shrink from step to step, so the filters average over the batches.
#include "convolution/working_set.hpp"
#include "detail/dense.hpp"
#include "kernels.hpp"
#include "learning/state.hpp"

namespace sparselens::detail {
namespace {

constexpr Index scans_a_step = 4;
constexpr double first_pace = 1.3, halving_steps = 8, idle_steps = 4;

template <class T> class Filters final : public FilterLearner<T> {
 public:
  Filters(const FilterOptions& options, LearnerState start)
      : options_(options), state_(std::move(start)) {
    require_positive("size", std::min(options.height, options.width));
    require_positive("channels", options.channels);
    const auto none = [](Index, double*) { return false; };
    prepare_state(state_, options.n_filters, options.height * options.width * options.channels,
                  false, none, Random(options.seed).stream(start_stream), {1, {}});
  }

  const LearnerState& state() const override { return state_; }

  StepReport step_on(const ConvImage<T>& image, const Execution& requested) override {
    if (image.channels != options_.channels)
      refuse("the image has ", image.channels, " channels but the filters have ",
             options_.channels);
    const Execution execution = resolved(requested);
    Team team(execution.n_threads);
    ConvOptions coding;
    coding.alpha = options_.alpha;
    coding.tol = 0.1;
    coding.max_iter = scans_a_step;
    ConvProblem<T> p(image, Matrix<T>(state_.atoms.view()).view(), options_.height, coding);
    WorkingSet<T> set(p);
    set.solve(coding, true, execution);
    set.refresh_residual();

    std::vector<std::vector<Use>> uses(p.count);
    set.for_each([&](const auto& code) {
      uses[code.k].push_back({code.i * p.stride + code.j * p.channels, code.value});
    });
    const double pixels = std::max(
        1.0, dot(p.weights.data(), p.weights.data(), std::ssize(p.weights)) / double(p.channels));
    StepReport report;
    report.objective = set.certificate.objective / pixels;
    report.error = dot(p.residual.data(), p.residual.data(), std::ssize(p.residual)) / pixels;
    for (Index k = 0; k < p.count; ++k) {
      report.nonzeros += double(uses[k].size()) / pixels;
      report.unused += uses[k].empty();
      state_.idle[k] = uses[k].empty() ? state_.idle[k] + 1 : 0;
      if (!uses[k].empty()) move_filter(p, k, uses[k]);
    }
    const Random draws = Random(options_.seed).stream(state_.iteration).stream(replacement_stream);
    report.replaced = replace_atoms(state_, idle_steps, windows_of(p, draws), draws, execution);
    ++state_.iteration;
    return report;
  }

 private:
  struct Use {
    Index corner;
    T value;
  };

  void move_filter(ConvProblem<T>& p, Index k, const std::vector<Use>& uses) {
    const Index area = p.height * p.line;
    std::vector<double> pull(area), next(state_.atoms.row(k), state_.atoms.row(k + 1));
    double curvature = 0;
    for (const Use& use : uses) {
      curvature += double(use.value) * use.value;
      for (Index y = 0; y < p.height; ++y)
        add_scaled(&pull[y * p.line], double(use.value), &p.residual[use.corner + y * p.stride],
                   p.line);
    }
    const double pace = first_pace / (1 + double(state_.iteration) / halving_steps);
    add_scaled(next.data(), pace / curvature, pull.data(), area);
    if (copy_with_unit_norm("filters", k, next.data(), area, next.data()) == 0) return;
    for (const Use& use : uses) {
      for (Index y = 0; y < p.height; ++y) {
        const Index at = use.corner + y * p.stride;
        const double *after = &next[y * p.line], *before = state_.atoms.row(k) + y * p.line;
#pragma omp simd
        for (Index x = 0; x < p.line; ++x)
          p.residual[at + x] -= use.value * T(after[x] - before[x]) * p.weights[at + x];
      }
    }
    std::copy(next.begin(), next.end(), state_.atoms.row(k));
  }

  /// The strongest of a few random windows of the image.
  static AtomProposals windows_of(const ConvProblem<T>& p, Random random) {
    return [&p, random](Index n, double* atom) {
      Random draws = random.stream(n);
      std::vector<double> window(p.height * p.line);
      double most = -1;
      for (int attempt = 0; attempt < 8; ++attempt) {
        const Index top = draws.below(p.rows),
                    corner = top * p.stride + draws.below(p.cols) * p.channels;
        for (Index y = 0; y < p.height; ++y)
          std::copy_n(&p.target[corner + y * p.stride], p.line, &window[y * p.line]);
        const double energy = dot(window.data(), window.data(), std::ssize(window));
        if (energy > most) most = energy, std::copy(window.begin(), window.end(), atom);
      }
      return true;
    };
  }

  FilterOptions options_;
  LearnerState state_;
};

}  // namespace

template <class T>
std::unique_ptr<FilterLearner<T>> make_filter_learner(const FilterOptions& options,
                                                      LearnerState start) {
  return std::make_unique<Filters<T>>(options, std::move(start));
}

template decltype(make_filter_learner<float>) make_filter_learner<float>;
template decltype(make_filter_learner<double>) make_filter_learner<double>;

}  // namespace sparselens::detail
