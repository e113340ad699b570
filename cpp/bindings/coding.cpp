#include "convert.hpp"

namespace sparselens::bindings {
namespace {

using Mask = std::optional<Array<bool>>;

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
      .def("lasso",
           [](const Prepared& self, const Array<T>& signals, const Mask& mask, Index first_row,
              bool positive, std::optional<double> alpha, std::optional<double> max_error,
              const std::optional<Array<double>>& weights, double l2, double tol, int n_threads) {
             const MatrixView<double> w = view(weights);
             const LassoOptions options{{view(mask), positive, first_row}, alpha, max_error,
                                        {w.data, w.data + w.cols},         l2,    tol};
             auto result =
                 interruptibly(n_threads, [&, x = view(signals)](const Execution& execution) {
                   return self.lasso(x, options, execution);
                 });
             return py::make_tuple(release(std::move(result.codes)), result.unconverged,
                                   release(std::move(result.gap)),
                                   release(std::move(result.alpha)));
           })
      .def("omp",
           [](const Prepared& self, const Array<T>& signals, const Mask& mask, Index first_row,
              bool positive, std::optional<Index> n_nonzero, std::optional<double> max_error,
              bool forward, int n_threads) {
             const OmpOptions options{{view(mask), positive, first_row},
                                      n_nonzero,
                                      max_error,
                                      forward ? OmpRule::forward : OmpRule::correlation};
             auto result =
                 interruptibly(n_threads, [&, x = view(signals)](const Execution& execution) {
                   return self.omp(x, options, execution);
                 });
             return py::make_tuple(release(std::move(result.codes)), result.unconverged,
                                   release(std::move(result.error)));
           })
      .def("recover_quantised", [](const Prepared& self, const Array<T>& lower,
                                   const Array<T>& upper, Index n_nonzero, int n_threads) {
        return release(interruptibly(
            n_threads, [&, low = view(lower), high = view(upper)](const Execution& execution) {
              return self.recover_quantised(low, high, n_nonzero, execution);
            }));
      });
}

}  // namespace

void bind_coding(py::module_& module) {
  bind_prepared<float>(module, "Prepared32");
  bind_prepared<double>(module, "Prepared64");
}

}  // namespace sparselens::bindings
