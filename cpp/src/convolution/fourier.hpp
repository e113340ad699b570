// The convolutional dictionary in the Fourier domain.
#pragma once
#include <complex>
#include <utility>

#include "convolution/fft.hpp"
#include "convolution/problem.hpp"

namespace sparselens::detail {

/// Functions of D D^T, which is diagonal in the Fourier domain but for the channels. Only planes
/// are ever transformed, never the maps.
template <class T> class Fourier {
 public:
  using Complex = std::complex<double>;

  Fourier(const ConvProblem<T>& p, const Execution& execution) : p_(p), execution_(execution) {
    const Index c = p.channels, places = p.rows * (p.cols / 2 + 1);
    gram_.resize(places * c * c);
    for (Index a = 0; a < c; ++a) {
      for (Index b = 0; b < c; ++b) {
        Matrix<T> sums = correlation(a, b);
        const auto spectrum = real_fft<T>({sums.row(0), p.rows, p.cols, p.cols, 1}, execution);
        for (Index f = 0; f < places; ++f) gram_[(f * c + a) * c + b] = spectrum.values[f];
      }
    }
  }

  /// At least the largest eigenvalue of D D^T, and equal to it for one channel.
  double bound() const {
    double most = 0;
    for (std::size_t row = 0; row < gram_.size(); row += p_.channels) {
      double sum = 0;
      for (Index b = 0; b < p_.channels; ++b) sum += std::abs(gram_[row + b]);
      most = std::max(most, sum);
    }
    return most;
  }

  /// From now on, `apply` multiplies by (shift I + D D^T)^-1. Gauss-Jordan needs no pivots here.
  void invert(double shift) {
    const Index c = p_.channels;
    for (Complex* m = gram_.data(); m < gram_.data() + gram_.size(); m += c * c) {
      for (Index a = 0; a < c; ++a) m[a * c + a] += shift;
      for (Index a = 0; a < c; ++a) {
        const Complex pivot = 1.0 / std::exchange(m[a * c + a], 1.0);
        for (Index b = 0; b < c; ++b) m[a * c + b] *= pivot;
        for (Index r = 0; r < c; ++r) {
          if (r == a) continue;
          const Complex factor = std::exchange(m[r * c + a], 0.0);
          for (Index b = 0; b < c; ++b) m[r * c + b] -= factor * m[a * c + b];
        }
      }
    }
  }

  void apply(Buffer<T>& plane) const {
    const Index c = p_.channels;
    const auto channel = [&](Index a) {
      return StridedPlane<T>{&plane[a], p_.rows, p_.cols, p_.stride, c};
    };
    std::vector<HalfSpectrum<T>> spectra;
    for (Index a = 0; a < c; ++a) spectra.push_back(real_fft(channel(a), execution_));
    const double scale = 1 / double(p_.rows * p_.cols);
    for (Index a = 0; a < c; ++a) {
      HalfSpectrum<T> mixed(spectra[a].rows, spectra[a].cols);
      for (Index f = 0; f < std::ssize(mixed.values); ++f) {
        Complex sum = 0;
        for (Index b = 0; b < c; ++b)
          sum += gram_[(f * c + a) * c + b] * Complex(spectra[b].values[f]);
        mixed.values[f] = std::complex<T>(sum * scale);
      }
      inverse_real_fft(std::move(mixed), channel(a), execution_);
    }
  }

 private:
  /// The correlation of the filters' channel a with their channel b, at each shift.
  Matrix<T> correlation(Index a, Index b) const {
    Matrix<T> sums(p_.rows, p_.cols);
    const Index width = p_.line / p_.channels, area = p_.height * width;
    const auto tap = [&](Index k, Index n, Index channel) {
      return p_.filter(k)[n / width * p_.padded_line + n % width * p_.channels + channel];
    };
    for (Index m = 0; m < area; ++m) {
      for (Index n = 0; n < area; ++n) {
        T& sum = sums.row((m / width - n / width + p_.rows) %
                          p_.rows)[(m % width - n % width + p_.cols) % p_.cols];
        for (Index k = 0; k < p_.count; ++k) sum += tap(k, m, a) * tap(k, n, b);
      }
    }
    return sums;
  }

  const ConvProblem<T>& p_;
  const Execution& execution_;
  std::vector<Complex> gram_;
};

}  // namespace sparselens::detail
