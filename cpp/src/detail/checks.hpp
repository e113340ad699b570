// The one way in which the library refuses an argument.
#pragma once
#include <algorithm>
#include <cmath>
#include <sstream>
#include <stdexcept>
#include <string>

#include "sparselens/matrix.hpp"

namespace sparselens::detail {

template <class... Parts> [[noreturn, gnu::cold, gnu::noinline]] void refuse(Parts... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

template <class T> std::string shape_of(const T& matrix) {
  std::ostringstream shape;
  shape << '(' << matrix.rows << ", " << matrix.cols << ')';
  return shape.str();
}

inline void require_non_negative(const char* name, double value) {
  if (!(value >= 0) || std::isinf(value)) {
    refuse(name, " must be finite and not negative; got ", value);
  }
}

inline void require_positive(const char* name, Index value) {
  if (value < 1) refuse(name, " must be at least 1; got ", value);
}

/// The largest magnitude in a row. Refuses the row if it holds NaN or infinity.
template <class T> T finite_peak(const char* name, Index row, const T* values, Index n) {
  T peak = 0, poison = 0;
#pragma omp simd reduction(max : peak) reduction(+ : poison)
  for (Index i = 0; i < n; ++i) {
    const T size = std::abs(values[i]);
    peak = size > peak ? size : peak;
    poison += size * 0;
  }
  if (poison != 0) refuse(name, " has NaN or infinity in row ", row);
  return peak;
}

template <class T> void require_finite(const char* name, MatrixView<T> matrix) {
  for (Index i = 0; i < matrix.rows; ++i) finite_peak(name, i, matrix.row(i), matrix.cols);
}

template <class A, class B>
void require_same_features(const char* name_a, const A& a, const char* name_b, const B& b) {
  if (a.cols != b.cols) {
    refuse(name_a, " has shape ", shape_of(a), " and ", name_b, " has shape ", shape_of(b),
           ", but they need the same number of columns: signals and atoms are rows");
  }
}

}  // namespace sparselens::detail
