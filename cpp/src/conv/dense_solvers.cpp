// The solvers that hold every code: accelerated proximal gradient, and ADMM.
#include <complex>
#include <numbers>
#include <numeric>

#include "conv/problem.hpp"

namespace sparselens::detail {
namespace {

constexpr Index check_every = 20;
constexpr double most_bytes = double(8ll << 30);

template <class T> T shrunk(T value, T threshold) {
  return value - (value > threshold ? threshold : value < -threshold ? -threshold : value);
}

template <class T>
Certificate certify_maps(ConvProblem<T>& p, const Buffer<T>& maps, const Execution& execution) {
  Buffer<T> plane;
  p.synthesise(maps, plane, execution);
  p.set_residual(plane);
  std::vector<double> sizes(p.rows), largest(p.rows);
  p.correlate(p.residual, execution, [&](Index i, Index j, const T* scores) {
    const T* codes = &maps[(i * p.cols + j) * p.count];
    T size = 0;
#pragma omp simd reduction(+ : size)
    for (Index k = 0; k < p.count; ++k) size += std::abs(codes[k]);
    sizes[i] += size;
    largest[i] = std::max<double>(largest[i], finite_peak("maps", i, scores, p.count));
  });
  return p.certify(std::accumulate(sizes.begin(), sizes.end(), 0.0),
                   *std::max_element(largest.begin(), largest.end()));
}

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

/// FISTA (Beck and Teboulle, 2009).
template <class T> class Proximal {
 public:
  Proximal(ConvProblem<T>& p, Buffer<T>& maps, const Execution& execution)
      : p_(p),
        maps_(maps),
        ahead_(maps),
        execution_(execution),
        step_(T(1 / (Fourier<T>(p, execution).bound() + 1e-30))) {}

  void iterate(Index done) {
    p_.synthesise(ahead_, plane_, execution_);
    p_.set_residual(plane_);
    const T momentum = T(done) / T(done + 4), step = step_, threshold = step * p_.alpha;
    p_.correlate(p_.residual, execution_, [&](Index i, Index j, const T* scores) {
      T *codes = &maps_[(i * p_.cols + j) * p_.count], *ahead = &ahead_[codes - maps_.data()];
#pragma omp simd
      for (Index k = 0; k < p_.count; ++k) {
        const T next = shrunk(ahead[k] + step * scores[k], threshold);
        ahead[k] = next + momentum * (next - codes[k]);
        codes[k] = next;
      }
    });
  }

 private:
  ConvProblem<T>& p_;
  Buffer<T>&maps_, ahead_, plane_;
  const Execution& execution_;
  T step_;
};

/// ADMM with a copy of the maps for the penalty, and one of their image for the mask (Heide,
/// Heidrich and Wetzstein, 2015). Each is kept as the point before its proximal step.
template <class T> class Admm {
 public:
  Admm(ConvProblem<T>& p, Buffer<T>& maps, const Execution& execution)
      : p_(p),
        maps_(maps),
        codes_(maps),
        pull_(maps),
        image_(p.target),
        execution_(execution),
        fourier_(p, execution) {
    const double energy =
        dot(p.taps.data(), p.taps.data(), std::ssize(p.taps)) / double(p.count) + 1e-30;
    const double spread = std::sqrt(dot(p.target.data(), p.target.data(), std::ssize(p.target)) /
                                    double(p.rows * p.cols) * energy);
    rho_ = T(energy * std::clamp(3 * p.alpha / (spread + 1e-30), 0.1, 30.0));
    fourier_.invert(rho_ / image_rho);
  }

  void iterate(Index) {
    p_.synthesise(pull_, plane_, execution_);
    const auto fitted = [&](std::size_t i) {
      return image_[i] + p_.weights[i] * (p_.target[i] - image_[i]) / (1 + image_rho);
    };
    for (std::size_t i = 0; i < plane_.size(); ++i)
      plane_[i] = 2 * fitted(i) - image_[i] - plane_[i];
    fourier_.apply(plane_);
    // The new codes are pull + D^T plane, and Woodbury's identity gives their image for nothing.
    for (Index i = 0; i < p_.rows; ++i) {
      for (Index at = i * p_.stride; at < i * p_.stride + p_.cols * p_.channels; ++at) {
        image_[at] += relaxation * (fitted(at) - image_[at] - rho_ / image_rho * plane_[at]);
      }
    }
    const T threshold = p_.alpha / rho_;
    p_.correlate(plane_, execution_, [&](Index i, Index j, const T* scores) {
      const Index first = (i * p_.cols + j) * p_.count;
      T *codes = &codes_[first], *pull = &pull_[first], *maps = &maps_[first];
#pragma omp simd
      for (Index k = 0; k < p_.count; ++k) {
        codes[k] += relaxation * (pull[k] + scores[k] - maps[k]);
        maps[k] = shrunk(codes[k], threshold);
        pull[k] = 2 * maps[k] - codes[k];
      }
    });
  }

 private:
  static constexpr T relaxation = T(1.8), image_rho = T(0.5);

  ConvProblem<T>& p_;
  Buffer<T>&maps_, codes_, pull_, image_, plane_;
  const Execution& execution_;
  Fourier<T> fourier_;
  T rho_;
};

}  // namespace

template <class T>
DenseSolution<T> solve_densely(ConvProblem<T>& p, const ConvOptions& options,
                               const Execution& execution) {
  const double bytes = 3.0 * double(p.rows * p.cols) * double(p.count) * sizeof(T);
  if (bytes > most_bytes) {
    refuse("this solver would need ", Index(bytes) >> 30,
           " GB, past its limit of 8; the default solver needs far less");
  }
  DenseSolution<T> solution{Buffer<T>(p.rows * p.cols * p.count, T{0})};
  const auto run = [&](auto solver) {
    for (Index& done = solution.iterations; done < options.max_iter; solver.iterate(done++)) {
      if (done % check_every == 0 && is_settled(certify_maps(p, solution.maps, execution), options))
        return;
    }
  };
  if (options.solver == ConvSolver::admm) {
    run(Admm<T>(p, solution.maps, execution));
  } else {
    run(Proximal<T>(p, solution.maps, execution));
  }
  return solution;
}

template decltype(solve_densely<float>) solve_densely<float>;
template decltype(solve_densely<double>) solve_densely<double>;

}  // namespace sparselens::detail
