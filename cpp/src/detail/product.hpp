// Matrix products whose right side is packed once and used many times. Each row of a result is
// computed alone, so it does not depend on how rows are shared among threads.
#pragma once
#include <algorithm>

#include "detail/simd.hpp"
#include "sparselens/runtime.hpp"

namespace sparselens::detail {

template <class T> class PackedMatrix {
 public:
  /// Columns to a panel, and rows that one pass over a panel multiplies.
  static constexpr int panel_vectors = vector_registers / 8, panel = panel_vectors * lanes<T>;
  static constexpr int tile_rows = 6;
  static constexpr Index no_diagonal = Index{1} << 40;

  PackedMatrix() = default;
  explicit PackedMatrix(MatrixView<T> m);
  static PackedMatrix transposed(MatrixView<T> m);
  /// Takes new values, which have `stride` between their rows, into the same memory.
  void pack(MatrixView<T> m, Index stride);

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }

  /// out = left * this, for `count` rows. With `diagonal`, only a lower triangle is needed: that
  /// column of the first row, and one more of each row after it.
  void multiply(const T* left, Index left_stride, Index count, T* out, Index out_stride,
                Index diagonal = no_diagonal) const;

  /// out += left^T * this, for `count` columns of `left`. Rows of `out` are whole vectors.
  void add_products(const T* left, Index left_stride, Index count, T* out, Index out_stride,
                    Index diagonal = no_diagonal) const;

  Matrix<T> multiply(MatrixView<T> left, const Execution& execution) const;

 private:
  PackedMatrix(Index rows, Index cols)
      : rows_(rows), cols_(cols), panels_(rows * round_up(cols, lanes<T>)) {}

  template <bool Summing>
  void by_tiles(const T* left, Index left_stride, Index count, T* out, Index out_stride,
                Index diagonal) const;

  /// The width of the panel that starts at this column.
  Index width_from(Index first) const {
    return std::min<Index>(panel, round_up(cols_ - first, lanes<T>));
  }

  Index rows_ = 0, cols_ = 0;
  Buffer<T> panels_;
};

/// out[i] = m.row(i) . vector, for a matrix that is not worth packing. `out` is padded with zeros
/// to a whole number of vectors.
template <class T> void multiply_rows(MatrixView<T> m, const T* vector, T* out);

/// out = rows * rows^T, where `transposed` holds the same rows. Computes half, and mirrors it.
template <class T>
void gram_matrix(const T* rows, Index row_stride, const PackedMatrix<T>& transposed, T* out,
                 Index out_stride, const Execution& execution);

}  // namespace sparselens::detail
