#include "convert.hpp"

namespace sparselens::bindings {
namespace {

/// Into NumPy's own memory, which has large pages.
template <class T> Array<T> copy_of(const Matrix<T>& m) {
  return Array<T>({m.rows, m.cols}, m.row(0));
}

/// The caller keeps the signals alive.
template <class T> void bind_learner(py::module_& module, const char* name) {
  py::class_<CoupledLearner<T>>(module, name)
      .def("step",
           [](CoupledLearner<T>& self, int n_threads) {
             const auto r =
                 interruptibly(n_threads, [&](const Execution& e) { return self.step(e); });
             return py::make_tuple(r.objective, r.primal, r.dual, r.nonzeros);
           })
      .def("state", [](const CoupledLearner<T>& self) {
        const CoupledState<T>& state = self.state();
        return py::make_tuple(copy_of(state.low), copy_of(state.high), copy_of(state.variables));
      });
  using Atoms = std::optional<Array<double>>;
  module.def(
      "make_coupled",
      [](const Array<T>& low, const Array<T>& high, Index n_atoms, double alpha,
         std::array<double, 3> penalties, std::uint64_t seed,
         const std::tuple<Atoms, Atoms, std::optional<Array<T>>>& state) {
        const auto& [low_atoms, high_atoms, variables] = state;
        return make_coupled(view(low), view(high), {n_atoms, alpha, penalties, seed},
                            {Matrix<double>(view(low_atoms)), Matrix<double>(view(high_atoms)),
                             Matrix<T>(view(variables))});
      },
      "low"_a.noconvert(), "high"_a.noconvert(), "n_atoms"_a, "alpha"_a, "penalties"_a, "seed"_a,
      "state"_a);
}

}  // namespace

void bind_coupled(py::module_& module) {
  using Floats = const Array<float>&;
  bind_learner<float>(module, "CoupledLearner32");
  bind_learner<double>(module, "CoupledLearner64");
  py::class_<AnchoredMap>(module, "AnchoredMap")
      .def(py::init([](Floats projection, Floats anchors, Floats regressors, Floats synthesis,
                       bool symmetric) {
        return make_anchored_map(
            {view(projection), view(anchors), view(regressors), view(synthesis), symmetric});
      }))
      .def("apply",
           [](const AnchoredMap& self, Floats rows, Index n_anchors, int n_threads) {
             return release(interruptibly(n_threads, [&, x = view(rows)](const Execution& e) {
               return self.apply(x, n_anchors, e);
             }));
           })
      .def("nearest", [](const AnchoredMap& self, Floats rows, Index n_anchors, int n_threads) {
        auto found = interruptibly(n_threads, [&, x = view(rows)](const Execution& e) {
          return self.nearest(x, n_anchors, e);
        });
        return py::make_tuple(release(std::move(found.features)),
                              release(std::move(found.anchors)));
      });
}

}  // namespace sparselens::bindings
