#include "convert.hpp"

namespace sparselens::bindings {
namespace {

template <class T> void bind_prepared(py::module_& module, const char* name) {
  using Prepared = PreparedDictionary<T>;
  module.def(
      "row_products",
      [](const Array<T>& left, const Array<T>& right, int n_threads) {
        return release(
            interruptibly(n_threads, [a = view(left), b = view(right)](const Execution& execution) {
              return row_products(a, b, execution);
            }));
      },
      "left"_a.noconvert(), "right"_a.noconvert(), "n_threads"_a);
  py::class_<Prepared>(module, name)
      .def(py::init([](const Array<T>& dictionary) { return prepare(view(dictionary)); }))
      .def("lasso", [](const Prepared& self, const Array<T>& signals, std::optional<double> alpha,
                       std::optional<double> max_error, const std::optional<Array<double>>& weights,
                       bool positive, const std::optional<Array<bool>>& mask, double l2, double tol,
                       int n_threads) {
        const MatrixView<double> w = view(weights);
        const LassoOptions options{alpha,      max_error, {w.data, w.data + w.cols}, positive, l2,
                                   view(mask), tol};
        auto result = interruptibly(n_threads, [&, x = view(signals)](const Execution& execution) {
          return self.lasso(x, options, execution);
        });
        return py::make_tuple(release(std::move(result.codes)), release(std::move(result.gap)),
                              release(std::move(result.alpha)), result.unconverged);
      });
}

}  // namespace

void bind_coding(py::module_& module) {
  bind_prepared<float>(module, "Prepared32");
  bind_prepared<double>(module, "Prepared64");
}

}  // namespace sparselens::bindings
