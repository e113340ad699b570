// Eigen's FFT module may be of another version than the Eigen of dense.cpp (see eigen.cmake), so
// this file passes it only pointers, and uses none of Eigen's matrices.
#include "convolution/fft.hpp"

#include <numbers>
#include <optional>
#include <unsupported/Eigen/FFT>

#include "detail/parallel.hpp"

namespace sparselens::detail {
namespace {

/// Even, because real rows are transformed in pairs.
constexpr Index lines_per_task = 16;

/// The sum of n's prime factors above 5. Eigen spends that many products on each value.
Index slow_factors(Index n) {
  Index sum = 0;
  for (Index factor = 2; n > 1; ++factor) {
    for (; n % factor == 0; n /= factor) sum += factor > 5 ? factor : 0;
  }
  return sum;
}

/// The forward transform of one length, for one thread. Eigen takes O(n^2) at a prime length, and
/// those are common: with masked boundaries, filters of 8 turn 256 into 263 and 1024 into 1031.
/// Such a length becomes a convolution of a quick length, by Bluestein's algorithm.
template <class T> class Fft {
 public:
  using Complex = std::complex<T>;

  explicit Fft(Index n) : in(n), out(n) {
    if (slow_factors(n) <= most_slow_factors) return;
    Index length = 2 * n;
    while (length % 4 || slow_factors(length)) ++length;
    padded_.resize(length), spectrum_.resize(length), kernel_.resize(length);
    for (Index k = 0; k < n; ++k) {
      chirp_.emplace_back(std::polar(1.0, -std::numbers::pi * double(k * k % (2 * n)) / double(n)));
      padded_[k] = padded_[(length - k) % length] = std::conj(chirp_[k]) / T(length);
    }
    eigen_.fwd(kernel_.data(), padded_.data(), length);
  }

  /// Transforms `in` to `out`.
  void run() {
    const Index n = std::ssize(in), length = std::ssize(kernel_);
    if (n == 1) {  // Eigen 3.4 crashes at this length.
      out = in;
    } else if (chirp_.empty()) {
      eigen_.fwd(out.data(), in.data(), n);
    } else {
      for (Index k = 0; k < n; ++k) padded_[k] = in[k] * chirp_[k];
      std::fill(padded_.begin() + n, padded_.end(), Complex{});
      eigen_.fwd(spectrum_.data(), padded_.data(), length);
      for (Index k = 0; k < length; ++k) spectrum_[k] *= kernel_[k];
      eigen_.inv(padded_.data(), spectrum_.data(), length);
      for (Index k = 0; k < n; ++k) out[k] = padded_[k] * chirp_[k];
    }
  }

  std::vector<Complex> in, out;

 private:
  static constexpr Index most_slow_factors = 14;

  Eigen::FFT<T> eigen_{{}, Eigen::FFT<T>::Unscaled};
  std::vector<Complex> chirp_, kernel_, padded_, spectrum_;
};

/// Calls visit(fft, i) for i = 0, step, 2 * step, ... below `count`, with an Fft of this length.
template <class T, class Visit>
void for_lines(Index count, Index step, Index length, const Execution& execution, Visit&& visit) {
  std::vector<std::optional<Fft<T>>> ffts(execution.n_threads);
  parallel_for(count, lines_per_task, execution, [&](Index first, Index last, int thread) {
    if (!ffts[thread]) ffts[thread].emplace(length);
    for (Index i = first; i < last; i += step) visit(*ffts[thread], i);
  });
}

template <class T> void transform_rows(HalfSpectrum<T>& spectrum, const Execution& execution) {
  for_lines<T>(spectrum.rows, 1, spectrum.cols, execution, [&](Fft<T>& fft, Index i) {
    std::copy_n(spectrum.row(i), spectrum.cols, fft.in.begin());
    fft.run();
    std::copy(fft.out.begin(), fft.out.end(), spectrum.row(i));
  });
}

}  // namespace

// Two real rows go through one transform, as its real and imaginary parts.
template <class T> HalfSpectrum<T> real_fft(StridedPlane<T> plane, const Execution& execution) {
  const Index n = plane.cols;
  HalfSpectrum<T> spectrum(n / 2 + 1, plane.rows);
  for_lines<T>(plane.rows, 2, n, execution, [&](Fft<T>& fft, Index i) {
    const bool paired = i + 1 < plane.rows;
    for (Index j = 0; j < n; ++j) fft.in[j] = {plane.at(i, j), paired ? plane.at(i + 1, j) : 0};
    fft.run();
    for (Index j = 0; j < spectrum.rows; ++j) {
      const std::complex<T> own = fft.out[j], mirrored = std::conj(fft.out[j ? n - j : 0]);
      spectrum.row(j)[i] = (own + mirrored) * T(0.5);
      if (paired) spectrum.row(j)[i + 1] = (own - mirrored) * std::complex<T>(0, -0.5);
    }
  });
  transform_rows(spectrum, execution);
  return spectrum;
}

// The result is real, so it is also the forward transform of the conjugate.
template <class T>
void inverse_real_fft(HalfSpectrum<T> spectrum, StridedPlane<T> plane, const Execution& execution) {
  const Index n = plane.cols;
  const std::complex<T> unit(0, 1);
  for (auto& value : spectrum.values) value = std::conj(value);
  transform_rows(spectrum, execution);
  for_lines<T>(plane.rows, 2, n, execution, [&](Fft<T>& fft, Index i) {
    const bool paired = i + 1 < plane.rows;
    for (Index j = 0; j < spectrum.rows; ++j) {
      const std::complex<T> first = spectrum.row(j)[i],
                            second = paired ? spectrum.row(j)[i + 1] : 0;
      fft.in[j ? n - j : 0] = std::conj(first) + unit * std::conj(second);
      fft.in[j] = first + unit * second;
    }
    fft.run();
    for (Index j = 0; j < n; ++j) {
      plane.at(i, j) = fft.out[j].real();
      if (paired) plane.at(i + 1, j) = fft.out[j].imag();
    }
  });
}

template decltype(real_fft<float>) real_fft<float>;
template decltype(real_fft<double>) real_fft<double>;
template decltype(inverse_real_fft<float>) inverse_real_fft<float>;
template decltype(inverse_real_fft<double>) inverse_real_fft<double>;

}  // namespace sparselens::detail
