#include "convert.hpp"

namespace sparselens::bindings {
namespace {

using Mask = const std::optional<Array<bool>>&;

template <class T> void bind_for(py::module_& module, const char* learner, const char* maker) {
  module.def(
      "conv_lasso",
      [](const Array<T>& image, Index channels, Mask mask, const Array<T>& filters, Index height,
         const std::tuple<double, bool, int, double, Index, double>& given, int n_threads) {
        const auto [alpha, periodic, solver, tol, max_iter, debias] = given;
        const ConvOptions options{alpha, periodic, ConvSolver(solver), tol, max_iter, debias};
        const ConvImage<T> x{view(image), channels, view(mask)};
        auto r = interruptibly(n_threads, [&, d = view(filters)](const Execution& execution) {
          return conv_lasso(x, d, height, options, execution);
        });
        return py::make_tuple(release(std::move(r.codes)), release(std::move(r.approximation)),
                              r.objective, r.gap, r.iterations, r.converged);
      },
      "image"_a.noconvert(), "channels"_a, "mask"_a, "filters"_a.noconvert(), "height"_a,
      "options"_a, "n_threads"_a);
  py::class_<FilterLearner<T>>(module, learner)
      .def("step_on",
           [](FilterLearner<T>& self, const Array<T>& image, Index channels, Mask mask,
              int n_threads) {
             const ConvImage<T> x{view(image), channels, view(mask)};
             return report_of(n_threads, [&](const Execution& e) { return self.step_on(x, e); });
           })
      .def("state", [](const FilterLearner<T>& self) { return release(self.state()); });
  module.def(maker, [](Index n_filters, std::array<Index, 3> shape, double alpha,
                       std::uint64_t seed, const LearnerState& start) {
    return make_filter_learner<T>({n_filters, shape[0], shape[1], shape[2], alpha, seed}, start);
  });
}

}  // namespace

void bind_convolution(py::module_& module) {
  bind_for<float>(module, "FilterLearner32", "make_filter_learner32");
  bind_for<double>(module, "FilterLearner64", "make_filter_learner64");
}

}  // namespace sparselens::bindings
