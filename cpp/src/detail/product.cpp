#include "detail/product.hpp"

#include <algorithm>

#include "detail/parallel.hpp"

namespace sparselens::detail {
namespace {

constexpr Index rows_per_task = 48;
/// Below this many multiplications, starting a thread costs more than it saves.
constexpr Index least_parallel_work = Index{1} << 22;

/// With `Summing`, the left side is read transposed and the product is added to `out`.
template <class T, int Rows, int Width, bool Summing>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const T* left, Index left_stride, const T* panel,
                                                   Index panel_width, Index depth, T* out,
                                                   Index out_stride, Index columns) {
  Vec<T> sums[Rows][Width] = {};
  if constexpr (Summing) {
    unroll<Rows>([&](int r) {
      unroll<Width>([&](int v) { __builtin_prefetch(out + r * out_stride + v * lanes<T>); });
    });
  }
  for (Index k = 0; k < depth; ++k, panel += panel_width) {
    Vec<T> right[Width];
    unroll<Width>([&](int v) { right[v] = load(panel + v * lanes<T>); });
    unroll<Rows>([&](int r) {
      const T factor = Summing ? left[k * left_stride + r] : left[r * left_stride + k];
      unroll<Width>([&](int v) { sums[r][v] += factor * right[v]; });
    });
  }
  const Index tail = columns - (Width - 1) * lanes<T>;
  unroll<Rows>([&](int r) {
    T* row = out + r * out_stride;
    if constexpr (Summing) unroll<Width>([&](int v) { sums[r][v] += load(row + v * lanes<T>); });
    unroll<Width - 1>([&](int v) { store(row + v * lanes<T>, sums[r][v]); });
    row += (Width - 1) * lanes<T>;
    if (tail == lanes<T>) return store(row, sums[r][Width - 1]);
    T last[lanes<T>];
    store(last, sums[r][Width - 1]);
    for (int lane = 0; lane < lanes<T>; ++lane) {
      if (lane < tail) row[lane] = last[lane];
    }
  });
}

Index task_rows(Index rows, Index work_per_row) {
  return round_up(std::max(least_parallel_work / std::max<Index>(work_per_row, 1), Index{1}),
                  std::min(rows_per_task, std::max<Index>(rows, 1)));
}

}  // namespace

template <class T> PackedMatrix<T>::PackedMatrix(MatrixView<T> m) { pack(m, m.cols); }

template <class T> void PackedMatrix<T>::pack(MatrixView<T> m, Index stride) {
  rows_ = m.rows;
  cols_ = m.cols;
  panels_.resize(rows_ * round_up(cols_, lanes<T>));
  T* out = panels_.data();
  for (Index first = 0; first < cols_; first += panel) {
    const Index columns = std::min<Index>(panel, cols_ - first), width = width_from(first);
    for (const T* row = m.data + first; out < panels_.data() + (first + width) * rows_;
         row += stride, out += width) {
      if (columns == panel) {
        unroll<panel_vectors>([&](int v) { store(out + v * lanes<T>, load(row + v * lanes<T>)); });
      } else {
        std::fill(std::copy_n(row, columns, out), out + width, T{0});
      }
    }
  }
}

template <class T> PackedMatrix<T> PackedMatrix<T>::transposed(MatrixView<T> m) {
  constexpr int n = lanes<T>;
  PackedMatrix packed(m.cols, m.rows);
  for (Index j = 0; j < m.rows; j += n) {
    const Index first = j / panel * panel, width = packed.width_from(first);
    T* out = packed.panels_.data() + first * m.cols + (j - first);
    Index i = 0;
    for (; i + n <= m.cols; i += n) {
      Vec<T> square[n];
      unroll<n>([&](int k) { square[k] = j + k < m.rows ? load(m.row(j + k) + i) : Vec<T>{}; });
      transpose_square<T>(square);
      unroll<n>([&](int k) { store(out + (i + k) * width, square[k]); });
    }
    for (; i < m.cols; ++i) {
      for (Index k = 0; k < n; ++k) out[i * width + k] = j + k < m.rows ? m.row(j + k)[i] : T{0};
    }
  }
  return packed;
}

template <class T>
template <bool Summing>
[[gnu::flatten]] void PackedMatrix<T>::by_tiles(const T* left, Index left_stride, Index count,
                                                T* out, Index out_stride, Index diagonal) const {
  for (Index first = 0; first < std::min(cols_, diagonal + count); first += panel) {
    const Index start = std::max<Index>(first - diagonal, 0), panel_width = width_from(first);
    for (Index row = start; row < count; row += tile_rows) {
      const Index below = round_up(diagonal + std::min(row + tile_rows, count) - first, lanes<T>);
      const Index columns = std::min({Index{panel}, cols_ - first, below});
      with_constant<panel_vectors>(ceil_div(columns, lanes<T>), [&](auto width) {
        with_constant<tile_rows>(count - row, [&](auto height) {
          multiply_tile<T, height(), width(), Summing>(
              left + row * (Summing ? 1 : left_stride), left_stride, panels_.data() + first * rows_,
              panel_width, rows_, out + row * out_stride + first, out_stride, columns);
        });
      });
    }
  }
}

template <class T>
void PackedMatrix<T>::multiply(const T* left, Index left_stride, Index count, T* out,
                               Index out_stride, Index diagonal) const {
  by_tiles<false>(left, left_stride, count, out, out_stride, diagonal);
}

template <class T>
void PackedMatrix<T>::add_products(const T* left, Index left_stride, Index count, T* out,
                                   Index out_stride, Index diagonal) const {
  by_tiles<true>(left, left_stride, count, out, out_stride, diagonal);
}

template <class T>
Matrix<T> PackedMatrix<T>::multiply(MatrixView<T> left, const Execution& execution) const {
  Matrix<T> out(left.rows, cols_);
  parallel_for(left.rows, task_rows(left.rows, rows_ * cols_), execution,
               [&](Index first, Index last, int) {
                 multiply(left.row(first), left.cols, last - first, out.row(first), cols_);
               });
  return out;
}

template <class T> void multiply_rows(MatrixView<T> m, const T* vector, T* out) {
  constexpr int n = lanes<T>;
  for (Index first = 0; first < m.rows; first += n) {
    const T* rows[n];
    unroll<n>([&](int k) { rows[k] = m.row(std::min(first + k, m.rows - 1)); });
    Vec<T> sums[n] = {}, total{};
    if (m.cols < n) {
      for (int k = 0; k < n; ++k) total[k] = vector_dot(rows[k], vector, m.cols);
    } else {
      const auto add = [&](Index at, Vec<T> values) {
        unroll<n>([&](int k) { sums[k] += values * load(rows[k] + at); });
      };
      const Index last = m.cols - n;
      Index at = 0;
      for (; at < last; at += n) add(at, load(vector + at));
      // The last vector may overlap the one before it.
      add(last, lane_numbers<T>() < IntOf<T>(at - last) ? Vec<T>{} : load(vector + last));
      transpose_square<T>(sums);
      unroll<n>([&](int k) { total += sums[k]; });
    }
    store(out + first, lane_numbers<T>() < IntOf<T>(m.rows - first) ? total : Vec<T>{});
  }
}

template <class T>
void gram_matrix(const T* rows, Index row_stride, const PackedMatrix<T>& transposed, T* out,
                 Index out_stride, const Execution& execution) {
  const Index n = transposed.cols();
  constexpr int side = lanes<T>;
  parallel_for(
      n, round_up(task_rows(n, n * transposed.rows() / 2), 96), execution,
      [&](Index first, Index last, int) {
        transposed.multiply(rows + first * row_stride, row_stride, last - first,
                            out + first * out_stride, out_stride, first);
        for (Index j = 0; j < last; j += side) {
          for (Index i = std::max(first, j); i < last; i += side) {
            if (i > j && i + side <= last) {
              Vec<T> square[side];
              unroll<side>([&](int k) { square[k] = load(out + (i + k) * out_stride + j); });
              transpose_square<T>(square);
              unroll<side>([&](int k) { store(out + (j + k) * out_stride + i, square[k]); });
              continue;
            }
            for (Index a = i; a < std::min(i + side, last); ++a) {
              for (Index b = j; b < std::min(j + side, a); ++b)
                out[b * out_stride + a] = out[a * out_stride + b];
            }
          }
        }
      });
}

template class PackedMatrix<float>;
template class PackedMatrix<double>;
template decltype(multiply_rows<float>) multiply_rows<float>;
template decltype(multiply_rows<double>) multiply_rows<double>;
template decltype(gram_matrix<float>) gram_matrix<float>;
template decltype(gram_matrix<double>) gram_matrix<double>;

}  // namespace sparselens::detail
