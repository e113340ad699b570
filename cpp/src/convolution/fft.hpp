// Two-dimensional Fourier transforms of real planes, in O(n log n) at any size. The results do not
// depend on the number of threads.
#pragma once
#include <complex>

#include "sparselens/matrix.hpp"
#include "sparselens/runtime.hpp"

namespace sparselens::detail {

/// A plane whose value (i, j) is data[i * row_step + j * col_step].
template <class T> struct StridedPlane {
  T* data;
  Index rows, cols, row_step, col_step;

  T& at(Index i, Index j) const { return data[i * row_step + j * col_step]; }
};

/// The half of a real plane's spectrum that determines the rest, transposed: (cols / 2 + 1, rows).
template <class T> using HalfSpectrum = Matrix<std::complex<T>>;

template <class T> HalfSpectrum<T> real_fft(StridedPlane<T> plane, const Execution& execution);

/// Undoes real_fft, but for a factor: it does not divide by rows * cols.
template <class T>
void inverse_real_fft(HalfSpectrum<T> spectrum, StridedPlane<T> plane, const Execution& execution);

}  // namespace sparselens::detail
