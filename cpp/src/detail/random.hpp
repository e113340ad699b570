// Random numbers named by their place in a computation, so that neither the thread count nor
// stopping and resuming changes them. The standard library's distributions differ by platform.
#pragma once
#include <cmath>
#include <cstdint>
#include <numbers>

#include "sparselens/matrix.hpp"

namespace sparselens::detail {

/// SplitMix64.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  /// An independent stream. Does not advance this one.
  Random stream(Index name) const {
    return Random(mix(state_ + mix(std::uint64_t(name) + increment)));
  }

  double uniform() { return double(mix(state_ += increment) >> 11) * 0x1p-53; }
  Index below(Index limit) { return Index(uniform() * double(limit)); }

  void add_normal(double* values, Index n, double deviation) {
    for (Index i = 0; i < n; i += 2) {
      const double radius = deviation * std::sqrt(-2 * std::log(1 - uniform()));
      const double angle = 2 * std::numbers::pi * uniform();
      values[i] += radius * std::cos(angle);
      if (i + 1 < n) values[i + 1] += radius * std::sin(angle);
    }
  }

 private:
  static constexpr std::uint64_t increment = 0x9e3779b97f4a7c15;

  static std::uint64_t mix(std::uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  std::uint64_t state_;
};

}  // namespace sparselens::detail
