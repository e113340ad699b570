// The batch solvers behind PreparedDictionary. `execution` names its number of threads.
#pragma once
#include "coding/dictionary.hpp"
#include "sparselens/coding.hpp"

namespace sparselens::detail {

template <class T>
LassoResult<T> solve_lasso(const AtomStore<T>& store, MatrixView<T> signals,
                           const LassoOptions& options, const Execution& execution);

template <class T>
OmpResult<T> solve_omp(const AtomStore<T>& store, MatrixView<T> signals, const OmpOptions& options,
                       const Execution& execution);

template <class T>
CsrMatrix<T> solve_quantised(const AtomStore<T>& store, MatrixView<T> lower, MatrixView<T> upper,
                             Index n_nonzero, const Execution& execution);

}  // namespace sparselens::detail
