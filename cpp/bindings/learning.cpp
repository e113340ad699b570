#include "convert.hpp"

namespace sparselens::bindings {
namespace {

using Doubles = Array<double>;

using Means = std::tuple<Doubles, Doubles, double, double, double>;

template <class T> void bind_remote(py::module_& module, const char* name) {
  module.def(
      "batch_means",
      [](const Array<T>& batch, const Doubles& atoms, double alpha, bool positive, int n_threads) {
        BatchMeans m =
            interruptibly(n_threads, [&, x = view(batch), d = view(atoms)](const Execution& e) {
              return batch_means(x, d, {d.rows, alpha, {}, positive}, e);
            });
        return Means(release(std::move(m.code_gram)), release(std::move(m.code_signal)),
                     m.objective, m.error, m.nonzeros);
      },
      "batch"_a.noconvert(), "atoms"_a, "alpha"_a, "positive"_a, "n_threads"_a);
  module.def(name, [](std::array<Index, 2> shape, py::function fetch, py::function means,
                      Index n_atoms, double alpha, std::optional<Index> batch_size, bool positive,
                      std::uint64_t seed, const LearnerState& start, int n_threads) {
    // The learner calls these without the GIL.
    RemoteSignals<T> signals{
        shape[0], shape[1],
        [fetch](const std::vector<Index>& rows) {
          const py::gil_scoped_acquire held;
          return Matrix<T>(view(Array<T>(fetch(release(std::vector(rows))))));
        },
        [means](const std::vector<Index>& rows, const Matrix<double>& atoms) {
          const py::gil_scoped_acquire held;
          const auto [gram, signal, objective, error, nonzeros] =
              py::cast<Means>(means(release(std::vector(rows)), release(Matrix<double>(atoms))));
          return BatchMeans{Matrix<double>(view(gram)), Matrix<double>(view(signal)), objective,
                            error, nonzeros};
        }};
    return make_remote_online(std::move(signals), {n_atoms, alpha, batch_size, positive, seed},
                              start, {n_threads, {}});
  });
}

/// The caller keeps the signals alive: pybind11's keep_alive crashes on an overloaded function.
template <class T> void bind_learners(py::module_& module, const char* online_name) {
  py::class_<OnlineLearner<T>, Learner>(module, online_name)
      .def("step_on", [](OnlineLearner<T>& self, const Array<T>& batch, int n_threads) {
        return report_of(n_threads,
                         [&, x = view(batch)](const Execution& e) { return self.step_on(x, e); });
      });
  module.def(
      "make_online",
      [](const Array<T>& signals, Index n_atoms, double alpha, std::optional<Index> batch_size,
         bool positive, std::uint64_t seed, const LearnerState& start, int n_threads) {
        return interruptibly(n_threads, [&, x = view(signals)](const Execution& execution) {
          return make_online(x, {n_atoms, alpha, batch_size, positive, seed}, start, execution);
        });
      },
      "signals"_a.noconvert(), "n_atoms"_a, "alpha"_a, "batch_size"_a, "positive"_a, "seed"_a,
      "start"_a, "n_threads"_a);
  module.def(
      "make_ksvd",
      [](const Array<T>& signals, Index n_atoms, Index n_nonzero, double incoherence,
         std::uint64_t seed, std::optional<double> max_error, const LearnerState& start,
         int n_threads) {
        return interruptibly(n_threads, [&, x = view(signals)](const Execution& execution) {
          return make_ksvd(x, {n_atoms, n_nonzero, incoherence, seed, max_error}, start, execution);
        });
      },
      "signals"_a.noconvert(), "n_atoms"_a, "n_nonzero"_a, "incoherence"_a, "seed"_a, "max_error"_a,
      "start"_a, "n_threads"_a);
  module.def(
      "make_dlis",
      [](const Array<T>& signals, const Doubles& sensing, Index n_atoms, double delta, double snr,
         std::optional<double> alpha, std::optional<Index> batch_size, std::uint64_t seed,
         bool literal, double p, const LearnerState& start, int n_threads) {
        const DlisOptions options{n_atoms, delta, snr, alpha, batch_size, seed, literal, p};
        return interruptibly(n_threads,
                             [&, x = view(signals), a = view(sensing)](const Execution& execution) {
                               return make_dlis(x, a, options, start, execution);
                             });
      },
      "signals"_a.noconvert(), "sensing"_a, "n_atoms"_a, "delta"_a, "snr"_a, "alpha"_a,
      "batch_size"_a, "seed"_a, "literal"_a, "p"_a, "start"_a, "n_threads"_a);
}

/// Into NumPy's own memory, which has large pages.
template <class T> Array<T> copy_of(const Matrix<T>& m) {
  return Array<T>({m.rows, m.cols}, m.row(0));
}

/// The caller keeps the signals alive.
template <class T> void bind_coupled(py::module_& module, const char* name) {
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

void bind_learning(py::module_& module) {
  using Maybe = const std::optional<Doubles>&;
  py::class_<LearnerState>(module, "LearnerState")
      .def(py::init([](std::int64_t iteration, Maybe atoms, Maybe code_gram, Maybe code_signal,
                       Maybe idle) {
        return LearnerState{iteration, Matrix<double>(view(atoms)), Matrix<double>(view(code_gram)),
                            Matrix<double>(view(code_signal)), Matrix<double>(view(idle)).values};
      }));

  py::class_<Learner>(module, "Learner")
      .def("step",
           [](Learner& self, int n_threads) {
             return report_of(n_threads, [&](const Execution& e) { return self.step(e); });
           })
      .def("state", [](const Learner& self) { return release(self.state()); });
  bind_learners<float>(module, "OnlineLearner32");
  bind_learners<double>(module, "OnlineLearner64");
  py::class_<RemoteLearner, Learner>(module, "RemoteLearner")
      .def("batch_rows", [](const RemoteLearner& self, std::int64_t iteration) {
        return release(self.batch_rows(iteration));
      });
  bind_remote<float>(module, "make_remote_online32");
  bind_remote<double>(module, "make_remote_online64");

  module.def("dlis_gradient", [](const Doubles& signals, const Doubles& codes,
                                 const Doubles& sensing, double delta, const Doubles& dictionary,
                                 int n_threads) {
    const DlisProblem problem{view(signals), view(codes), view(sensing), delta};
    return release(interruptibly(n_threads, [&, d = view(dictionary)](const Execution& execution) {
      return dlis_gradient(problem, d, execution);
    }));
  });
  module.def("dlis_update", [](const Doubles& signals, const Doubles& codes, const Doubles& sensing,
                               double delta, const Doubles& previous, double damping,
                               int n_threads) {
    const DlisProblem problem{view(signals), view(codes), view(sensing), delta};
    return release(interruptibly(n_threads, [&, d = view(previous)](const Execution& execution) {
      return dlis_update(problem, d, damping, execution);
    }));
  });
  bind_coupled<float>(module, "CoupledLearner32");
  bind_coupled<double>(module, "CoupledLearner64");
  module.def("coherence", [](const Doubles& sensing, const Doubles& dictionary, int n_threads) {
    return interruptibly(n_threads,
                         [a = view(sensing), d = view(dictionary)](const Execution& execution) {
                           return coherence(a, d, execution);
                         });
  });
}

}  // namespace sparselens::bindings
