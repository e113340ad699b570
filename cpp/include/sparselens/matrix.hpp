#pragma once
#include <cstddef>
#include <cstdint>
#include <vector>

namespace sparselens {

using Index = std::ptrdiff_t;

/// Borrowed, contiguous, row-major: (i, j) is data[i * cols + j].
template <class T> struct MatrixView {
  const T* data = nullptr;
  Index rows = 0, cols = 0;

  const T* row(Index i) const { return data + i * cols; }
};

/// Owned, contiguous, row-major.
template <class T> struct Matrix {
  Index rows = 0, cols = 0;
  std::vector<T> values;

  Matrix() = default;
  Matrix(Index n_rows, Index n_cols)
      : rows(n_rows), cols(n_cols), values(static_cast<std::size_t>(n_rows * n_cols)) {}
  template <class U>
  explicit Matrix(MatrixView<U> source)
      : rows(source.rows), cols(source.cols), values(source.data, source.row(source.rows)) {}

  T* row(Index i) { return values.data() + i * cols; }
  const T* row(Index i) const { return values.data() + i * cols; }
  MatrixView<T> view() const { return {values.data(), rows, cols}; }
};

/// Compressed sparse rows. Row i holds entries indptr[i] to indptr[i + 1], by rising column.
template <class T> struct CsrMatrix {
  Index rows = 0, cols = 0;
  std::vector<std::int64_t> indptr{0};
  std::vector<std::int32_t> indices;
  std::vector<T> values;
};

}  // namespace sparselens
