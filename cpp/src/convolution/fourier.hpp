// The convolutional dictionary in the Fourier domain.
#pragma once
#include <complex>
#include <numbers>
#include <utility>

#include "convolution/problem.hpp"

namespace sparselens::detail {

/// Functions of D D^T, which is diagonal in the Fourier domain but for the channels. Only planes
/// are ever transformed, never the maps, so plain matrix products do, at any size.
template <class T> class Fourier {
 public:
  using Complex = std::complex<double>;
  using Spectrum = std::array<Matrix<T>, 2>;

  Fourier(const ConvProblem<T>& p, const Execution& execution)
      : p_(p), execution_(execution), waves_{waves(p.rows), waves(p.cols)} {
    const Index c = p.channels, places = p.rows * p.cols;
    gram_.resize(places * c * c);
    for (Index a = 0; a < c; ++a) {
      for (Index b = 0; b < c; ++b) {
        const Spectrum spectrum = transform({correlation(a, b), Matrix<T>(p.rows, p.cols)}, -1);
        for (Index f = 0; f < places; ++f)
          gram_[(f * c + a) * c + b] = {spectrum[0].values[f], spectrum[1].values[f]};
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
    const Index c = p_.channels, places = p_.rows * p_.cols;
    const Spectrum empty{Matrix<T>(p_.rows, p_.cols), Matrix<T>(p_.rows, p_.cols)};
    const auto at = [&](Index f, Index a) -> T& {
      return plane[f / p_.cols * p_.stride + f % p_.cols * c + a];
    };
    std::vector<Spectrum> spectra(c, empty);
    for (Index a = 0; a < c; ++a) {
      for (Index f = 0; f < places; ++f) spectra[a][0].values[f] = at(f, a);
      spectra[a] = transform(spectra[a], -1);
    }
    for (Index a = 0; a < c; ++a) {
      Spectrum mixed = empty;
      for (Index f = 0; f < places; ++f) {
        Complex sum = 0;
        for (Index b = 0; b < c; ++b)
          sum += gram_[(f * c + a) * c + b] *
                 Complex(spectra[b][0].values[f], spectra[b][1].values[f]);
        mixed[0].values[f] = T(sum.real() / double(places));
        mixed[1].values[f] = T(sum.imag() / double(places));
      }
      const Matrix<T> back = transform(mixed, 1)[0];
      for (Index f = 0; f < places; ++f) at(f, a) = back.values[f];
    }
  }

 private:
  using Waves = std::array<Matrix<T>, 2>;

  static Waves waves(Index n) {
    Waves result{Matrix<T>(n, n), Matrix<T>(n, n)};
    for (Index f = 0; f < n * n; ++f) {
      const double angle = 2 * std::numbers::pi * double(f / n * (f % n) % n) / double(n);
      result[0].values[f] = T(std::cos(angle));
      result[1].values[f] = T(std::sin(angle));
    }
    return result;
  }

  /// Of channel a of the filters with their channel b, at each shift.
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

  Spectrum transform(const Spectrum& values, T sign) const {
    const auto times = [&](const Spectrum& left, T left_sign, const Spectrum& right, T right_sign) {
      const PackedMatrix<T> real(right[0].view()), imaginary(right[1].view());
      Spectrum out{real.multiply(left[0].view(), execution_),
                   real.multiply(left[1].view(), execution_)};
      const Matrix<T> ri = imaginary.multiply(left[0].view(), execution_),
                      ii = imaginary.multiply(left[1].view(), execution_);
      for (std::size_t f = 0; f < ri.values.size(); ++f) {
        out[0].values[f] -= left_sign * right_sign * ii.values[f];
        out[1].values[f] = left_sign * out[1].values[f] + right_sign * ri.values[f];
      }
      return out;
    };
    return times(waves_[0], sign, times(values, 1, waves_[1], sign), 1);
  }

  const ConvProblem<T>& p_;
  const Execution& execution_;
  std::array<Waves, 2> waves_;
  std::vector<Complex> gram_;
};

}  // namespace sparselens::detail
