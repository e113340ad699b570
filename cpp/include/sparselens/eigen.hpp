// Optional: views of Eigen's matrices, and Eigen's view of codes. No other header needs Eigen.
#pragma once
#include <Eigen/SparseCore>

#include "sparselens/matrix.hpp"

namespace sparselens {

template <class T>
MatrixView<T> view(const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>& rows) {
  return {rows.data(), rows.rows(), rows.cols()};
}

/// A column-major matrix holds one signal or atom per column.
template <class T>
MatrixView<T> view_of_columns(const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>& columns) {
  return {columns.data(), columns.cols(), columns.rows()};
}

template <class T>
Eigen::SparseMatrix<T, Eigen::RowMajor, std::int64_t> to_eigen(const CsrMatrix<T>& codes) {
  using Sparse = Eigen::SparseMatrix<T, Eigen::RowMajor, std::int64_t>;
  const std::vector<std::int64_t> indices(codes.indices.begin(), codes.indices.end());
  return Eigen::Map<const Sparse>(codes.rows, codes.cols, codes.indptr.back(), codes.indptr.data(),
                                  indices.data(), codes.values.data());
}

}  // namespace sparselens
