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
                                                   Index depth, T* out, Index out_stride,
                                                   Index columns) {
  Vec<T> sums[Rows][Width] = {};
  if constexpr (Summing) {
    unroll<Rows>([&](int r) {
      unroll<Width>([&](int v) { sums[r][v] = load(out + r * out_stride + v * lanes<T>); });
    });
  }
  for (Index k = 0; k < depth; ++k, panel += Width * lanes<T>) {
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

template <class T> PackedMatrix<T>::PackedMatrix(MatrixView<T> m) : PackedMatrix(m.rows, m.cols) {
  T* out = panels_.data();
  for (Index first = 0; first < cols_; first += panel) {
    const Index columns = std::min<Index>(panel, cols_ - first), width = width_from(first);
    for (Index i = 0; i < rows_; ++i, out += width) {
      std::fill(std::copy_n(m.row(i) + first, columns, out), out + width, T{0});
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
                                                T* out, Index out_stride, Index needed) const {
  for (Index first = 0; first < (needed < 0 ? cols_ : needed); first += panel) {
    const Index columns = std::min<Index>(panel, cols_ - first);
    with_constant<panel_vectors>(ceil_div(columns, lanes<T>), [&](auto width) {
      for (Index row = 0; row < count; row += tile_rows) {
        with_constant<tile_rows>(count - row, [&](auto height) {
          multiply_tile<T, height(), width(), Summing>(
              left + row * (Summing ? 1 : left_stride), left_stride, panels_.data() + first * rows_,
              rows_, out + row * out_stride + first, out_stride, columns);
        });
      }
    });
  }
}

template <class T>
void PackedMatrix<T>::multiply(const T* left, Index left_stride, Index count, T* out,
                               Index out_stride, Index needed) const {
  by_tiles<false>(left, left_stride, count, out, out_stride, needed);
}

template <class T>
void PackedMatrix<T>::add_products(const T* left, Index left_stride, Index count, T* out,
                                   Index out_stride, Index needed) const {
  by_tiles<true>(left, left_stride, count, out, out_stride, needed);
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
  constexpr Index band = PackedMatrix<T>::panel * 3;
  const Index grain = round_up(task_rows(n, n * transposed.rows() / 2), band);
  parallel_for(n, grain, execution, [&](Index begin, Index end, int) {
    for (Index first = begin; first < end; first += band) {
      const Index last = std::min(first + band, end);
      transposed.multiply(rows + first * row_stride, row_stride, last - first,
                          out + first * out_stride, out_stride, last);
      for (Index near = first; near < last; near += 8) {
        for (Index j = 0; j < first; ++j) {
          for (Index i = near; i < std::min(near + 8, last); ++i) {
            out[j * out_stride + i] = out[i * out_stride + j];
          }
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
