// Arrays in as views, results out without a copy, and calls that Ctrl-C can stop.
#pragma once
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>

#include "sparselens/sparselens.hpp"

namespace sparselens::bindings {

namespace py = pybind11;
using namespace pybind11::literals;

template <class T> using Array = py::array_t<T, py::array::c_style>;

/// The last axis gives the columns, and all the others the rows.
template <class T> MatrixView<T> view(const Array<T>& array) {
  Index rows = 1;
  for (Index axis = 0; axis + 1 < array.ndim(); ++axis) rows *= array.shape(axis);
  return {array.data(), rows, array.shape(array.ndim() - 1)};
}

template <class T> MatrixView<T> view(const std::optional<Array<T>>& array) {
  return array ? view(*array) : MatrixView<T>{};
}

template <class T> Array<T> release(std::vector<T>&& values, std::vector<Index> shape = {}) {
  if (shape.empty()) shape = {std::ssize(values)};
  auto* owned = new std::vector<T>(std::move(values));
  const py::capsule owner(owned, [](void* p) { delete static_cast<std::vector<T>*>(p); });
  return Array<T>(shape, owned->data(), owner);
}

template <class T> Array<T> release(Matrix<T>&& matrix) {
  return release(std::move(matrix.values), {matrix.rows, matrix.cols});
}

template <class T> py::tuple release(CsrMatrix<T>&& codes) {
  return py::make_tuple(release(std::move(codes.values)), release(std::move(codes.indices)),
                        release(std::move(codes.indptr)));
}

inline py::tuple release(LearnerState state) {
  return py::make_tuple(release(std::move(state.atoms)), release(std::move(state.code_gram)),
                        release(std::move(state.code_signal)), release(std::move(state.idle)));
}

/// Runs call(execution) without the GIL, taking it back now and then to look for a signal.
template <class Call> auto interruptibly(int n_threads, Call&& call) {
  using Clock = std::chrono::steady_clock;
  auto last = Clock::now();
  const Execution execution{n_threads, [&last] {
                              if (Clock::now() - last < std::chrono::milliseconds(100)) return;
                              const py::gil_scoped_acquire held;
                              if (PyErr_CheckSignals() != 0) throw py::error_already_set();
                              last = Clock::now();
                            }};
  const py::gil_scoped_release released;
  return call(execution);
}

template <class Step> py::dict report_of(int n_threads, Step&& step) {
  const StepReport report = interruptibly(n_threads, step);
  return py::dict("objective"_a = report.objective, "error"_a = report.error,
                  "nonzeros"_a = report.nonzeros, "unused"_a = report.unused,
                  "replaced"_a = report.replaced);
}

void bind_coding(py::module_& module);
void bind_learning(py::module_& module);
void bind_convolution(py::module_& module);
void bind_imaging(py::module_& module);
void bind_codec(py::module_& module);

}  // namespace sparselens::bindings
