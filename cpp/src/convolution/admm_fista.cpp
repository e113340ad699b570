// The solvers that hold every code: accelerated proximal gradient, and ADMM.
#include <numeric>

#include "convolution/fourier.hpp"

namespace sparselens::detail {
namespace {

constexpr Index check_every = 20;
constexpr double most_bytes = double(8ll << 30);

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
