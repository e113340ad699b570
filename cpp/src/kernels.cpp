// The table of entry points that one instruction set's library exports.
#include "kernels.hpp"

namespace sparselens::detail {
namespace {

Resolve resolve = nullptr;

template <class T>
constexpr TypedKernels<T> typed_kernels{
    prepare<T>,     row_products<T>,       make_dlis<T>,   make_ksvd<T>,
    make_online<T>, make_remote_online<T>, batch_means<T>, make_coupled<T>,
    conv_lasso<T>,  make_filter_learner<T>};

}  // namespace

Execution resolved(const Execution& execution) { return resolve(execution); }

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
