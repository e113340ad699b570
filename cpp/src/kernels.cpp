#include "kernels.hpp"

#include "coding/solvers.hpp"
#include "detail/checks.hpp"

namespace sparselens::detail {
namespace {

Resolve resolve = nullptr;

template <class T> class Prepared final : public PreparedDictionary<T> {
 public:
  explicit Prepared(MatrixView<T> dictionary) : store_(dictionary) {}

  LassoResult<T> lasso(MatrixView<T> signals, const LassoOptions& options,
                       const Execution& execution) const override {
    return solve_lasso(store_, signals, options, resolved(execution));
  }

  OmpResult<T> omp(MatrixView<T> signals, const OmpOptions& options,
                   const Execution& execution) const override {
    return solve_omp(store_, signals, options, resolved(execution));
  }

  CsrMatrix<T> recover_quantised(MatrixView<T> lower, MatrixView<T> upper, Index n_nonzero,
                                 const Execution& execution) const override {
    return solve_quantised(store_, lower, upper, n_nonzero, resolved(execution));
  }

 private:
  AtomStore<T> store_;
};

template <class T>
constexpr TypedKernels<T> typed_kernels{
    prepare<T>,     row_products<T>,       make_dlis<T>,   make_ksvd<T>,
    make_online<T>, make_remote_online<T>, batch_means<T>, make_coupled<T>,
    conv_lasso<T>,  make_filter_learner<T>};

}  // namespace

Execution resolved(const Execution& execution) { return resolve(execution); }

template <class T> std::unique_ptr<PreparedDictionary<T>> prepare(MatrixView<T> dictionary) {
  return std::make_unique<Prepared<T>>(dictionary);
}

template <class T>
Matrix<T> row_products(MatrixView<T> left, MatrixView<T> right, const Execution& execution) {
  require_same_features("left", left, "right", right);
  return PackedMatrix<T>::transposed(right).multiply(left, execution);
}

template decltype(row_products<double>) row_products<double>;

}  // namespace sparselens::detail

const sparselens::detail::Kernels* sparselens_kernels(sparselens::detail::Resolve resolver) {
  using namespace sparselens::detail;
  static constexpr Kernels kernels{typed_kernels<float>,
                                   typed_kernels<double>,
                                   dlis_gradient,
                                   dlis_update,
                                   coherence,
                                   make_lenslet_inverse,
                                   make_sparse_prior,
                                   make_codec,
                                   make_anchored_map,
                                   make_layered_response};
  resolve = resolver;
  return &kernels;
}
