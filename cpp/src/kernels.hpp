// What each instruction set's library gives to the dispatcher. The functions in `detail` are the
// public ones of the same names, and take an Execution that names its number of threads.
#pragma once
#include "detail/parallel.hpp"
#include "sparselens/sparselens.hpp"

namespace sparselens::detail {

template <class T> std::unique_ptr<PreparedDictionary<T>> prepare(MatrixView<T>);
template <class T> Matrix<T> row_products(MatrixView<T>, MatrixView<T>, const Execution&);
template <class T>
std::unique_ptr<Learner> make_dlis(MatrixView<T>, MatrixView<double>, const DlisOptions&,
                                   LearnerState, const Execution&);
template <class T>
std::unique_ptr<Learner> make_ksvd(MatrixView<T>, const KsvdOptions&, LearnerState,
                                   const Execution&);
template <class T>
std::unique_ptr<OnlineLearner<T>> make_online(MatrixView<T>, const OnlineOptions&, LearnerState,
                                              const Execution&);
template <class T>
std::unique_ptr<RemoteLearner> make_remote_online(RemoteSignals<T>, const OnlineOptions&,
                                                  LearnerState, const Execution&);
template <class T>
BatchMeans batch_means(MatrixView<T>, MatrixView<double>, const OnlineOptions&, const Execution&);
template <class T>
std::unique_ptr<CoupledLearner<T>> make_coupled(MatrixView<T>, MatrixView<T>, const CoupledOptions&,
                                                CoupledState<T>);
template <class T>
ConvResult<T> conv_lasso(const ConvImage<T>&, MatrixView<T>, Index, const ConvOptions&,
                         const Execution&);
template <class T>
std::unique_ptr<FilterLearner<T>> make_filter_learner(const FilterOptions&, LearnerState);
decltype(sparselens::dlis_gradient) dlis_gradient;
decltype(sparselens::dlis_update) dlis_update;
decltype(sparselens::coherence) coherence;
decltype(sparselens::make_lenslet_inverse) make_lenslet_inverse;
decltype(sparselens::make_sparse_prior) make_sparse_prior;
decltype(sparselens::make_codec) make_codec;
decltype(sparselens::make_anchored_map) make_anchored_map;
decltype(sparselens::make_layered_response) make_layered_response;

template <class T> struct TypedKernels {
  decltype(&detail::prepare<T>) prepare;
  decltype(&detail::row_products<T>) row_products;
  decltype(&detail::make_dlis<T>) make_dlis;
  decltype(&detail::make_ksvd<T>) make_ksvd;
  decltype(&detail::make_online<T>) make_online;
  decltype(&detail::make_remote_online<T>) make_remote_online;
  decltype(&detail::batch_means<T>) batch_means;
  decltype(&detail::make_coupled<T>) make_coupled;
  decltype(&detail::conv_lasso<T>) conv_lasso;
  decltype(&detail::make_filter_learner<T>) make_filter_learner;
};

struct Kernels : TypedKernels<float>, TypedKernels<double> {
  decltype(&detail::dlis_gradient) dlis_gradient;
  decltype(&detail::dlis_update) dlis_update;
  decltype(&detail::coherence) coherence;
  decltype(&detail::make_lenslet_inverse) make_lenslet_inverse;
  decltype(&detail::make_sparse_prior) make_sparse_prior;
  decltype(&detail::make_codec) make_codec;
  decltype(&detail::make_anchored_map) make_anchored_map;
  decltype(&detail::make_layered_response) make_layered_response;
};

using Resolve = Execution (*)(const Execution&);

}  // namespace sparselens::detail

/// The one symbol that a kernel library exports. It is given the dispatcher's `resolved`.
extern "C" const sparselens::detail::Kernels* sparselens_kernels(sparselens::detail::Resolve);
