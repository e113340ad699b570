// The widest vector of the instruction set being compiled, and the few operations it lacks.
#pragma once
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "detail/buffer.hpp"
#include "sparselens/matrix.hpp"

namespace sparselens::detail {

#if defined(__AVX512F__)
inline constexpr int vector_bytes = 64, vector_registers = 32;
#elif defined(__AVX2__)
inline constexpr int vector_bytes = 32, vector_registers = 16;
#else
inline constexpr int vector_bytes = 16, vector_registers = 16;
#endif

template <class T, int Bytes> struct VectorOf {
  using type __attribute__((vector_size(Bytes))) = T;
  using unaligned __attribute__((vector_size(Bytes), aligned(sizeof(T)))) = T;
};
template <class T> using Vec = typename VectorOf<T, vector_bytes>::type;
template <class T> using IntOf = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
template <class T> using IntVec = Vec<IntOf<T>>;
template <class T> inline constexpr int lanes = vector_bytes / sizeof(T);
template <class T> inline constexpr T infinity = std::numeric_limits<T>::infinity();
template <class T> inline constexpr T epsilon = std::numeric_limits<T>::epsilon();

constexpr Index ceil_div(Index n, Index step) { return (n + step - 1) / step; }
constexpr Index round_up(Index n, Index step) { return ceil_div(n, step) * step; }

template <class T> inline Vec<T> load(const T* p) {
  return *reinterpret_cast<const typename VectorOf<T, vector_bytes>::unaligned*>(p);
}
template <class T> inline void store(T* p, Vec<T> v) {
  *reinterpret_cast<typename VectorOf<T, vector_bytes>::unaligned*>(p) = v;
}
template <class T> inline Vec<T> splat(T value) { return value - Vec<T>{}; }

/// 0, 1, 2, ... across the lanes.
template <class T> inline IntVec<T> lane_numbers() {
  IntVec<T> numbers{};
  for (int lane = 0; lane < lanes<T>; ++lane) numbers[lane] = lane;
  return numbers;
}

template <class V> inline V max_of(V a, V b) { return a > b ? a : b; }

template <class T> inline T clamped(T value, T bound) {
  return max_of(value < bound ? value : bound, -bound);
}

/// The soft threshold.
template <class T> inline T shrunk(T value, T threshold) {
  return value - clamped(value, threshold);
}

template <class T> inline Vec<T> magnitude(Vec<T> v) {
  return Vec<T>(IntVec<T>(v) & std::numeric_limits<IntOf<T>>::max());
}

/// Folds the lanes of a vector by halves.
template <class V, class Op> inline auto fold(V v, Op op) {
  using T = std::decay_t<decltype(v[0])>;
  if constexpr (sizeof(V) == 2 * sizeof(T)) {
    return op(v[0], v[1]);
  } else {
    typename VectorOf<T, sizeof(V) / 2>::type halves[2];
    std::memcpy(halves, &v, sizeof v);
    return fold(op(halves[0], halves[1]), op);
  }
}
template <class V> inline auto lane_sum(V v) {
  return fold(v, [](auto a, auto b) { return a + b; });
}
template <class V> inline auto lane_max(V v) {
  return fold(v, [](auto a, auto b) { return max_of(a, b); });
}

/// Finds the largest positive score. Each position replaces the low bits of its score, so that
/// one integer maximum finds both; scores within 2^(bits - mantissa) count as ties.
template <class T> class ArgMax {
 public:
  /// The spare lanes of the widest vector have positions too, which must not pass for scores.
  explicit ArgMax(Index count) : low_((IntOf<T>{2} << (63 - __builtin_clzll(count | 15))) - 1) {}

  void offer(Vec<T> scores, Index first) {
    const IntVec<T> positions = lane_numbers<T>() + static_cast<IntOf<T>>(first);
    best_ = max_of(best_, (IntVec<T>(scores) | low_) ^ positions);
  }

  /// The first position of the largest score, or -1 if none was positive.
  Index position() const {
    const IntOf<T> best = lane_max(best_);
    return best > low_ ? ~best & low_ : -1;
  }

 private:
  IntOf<T> low_;
  IntVec<T> best_{};
};

/// Calls body(std::integral_constant<int, i>) for i below Count, unrolled.
template <int Count, class Body> [[gnu::always_inline]] inline void unroll(Body&& body) {
  [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
    (body(std::integral_constant<int, I>{}), ...);
  }(std::make_integer_sequence<int, Count>{});
}

/// Transposes a square of vectors, by interleaving its halves once for each bit of a lane's number.
template <class T> [[gnu::always_inline]] inline void transpose_square(Vec<T> (&rows)[lanes<T>]) {
  constexpr int n = lanes<T>;
  const auto interleave = []<int... I>(Vec<T> a, Vec<T> b, auto from,
                                       std::integer_sequence<int, I...>) {
    return Vec<T>{(I % 2 ? b[from + I / 2] : a[from + I / 2])...};
  };
  for (int width = 1; width < n; width *= 2) {
    Vec<T> next[n];
    unroll<n>([&](auto i) {
      next[i] =
          interleave(rows[i / 2], rows[n / 2 + i / 2], std::integral_constant<int, i % 2 * n / 2>{},
                     std::make_integer_sequence<int, n>{});
    });
    unroll<n>([&](int i) { rows[i] = next[i]; });
  }
}

/// Calls body(std::integral_constant<int, count>) for a count from 1 to Most.
template <int Most, class Body>
[[gnu::always_inline]] inline void with_constant(Index count, Body&& body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, body);
  }
  body(std::integral_constant<int, Most>{});
}

/// A vector of doubles' worth of values of any type.
template <class T> using Narrow = typename VectorOf<T, lanes<double> * sizeof(T)>::unaligned;

template <class T> inline Vec<double> load_as_double(const T* p) {
  return __builtin_convertvector(*reinterpret_cast<const Narrow<T>*>(p), Vec<double>);
}

template <class T, class U> inline double dot(const T* a, const U* b, Index n) {
  constexpr int width = lanes<double>;
  if (n < width) {
    double sum = 0;
    for (Index i = 0; i < n; ++i) sum += double(a[i]) * double(b[i]);
    return sum;
  }
  const auto products = [&](Index i) { return load_as_double(a + i) * load_as_double(b + i); };
  // The last vector may overlap the one before it.
  Vec<double> even{}, odd = lane_numbers<double>() < width - n % width ? even : products(n - width);
  Index i = 0;
  for (; i + 2 * width <= n; i += 2 * width) {
    even += products(i);
    odd += products(i + width);
  }
  if (i + width <= n) even += products(i);
  return lane_sum(even + odd);
}

/// out = factor * values, rounded once. `out` may be `values`.
template <class T, class W>
inline void copy_scaled(const T* values, Index n, double factor, W* out) {
  constexpr int width = lanes<double>;
  if (n < width) {
    for (Index i = 0; i < n; ++i) out[i] = W(values[i] * factor);
    return;
  }
  const auto put = [&](Index i, Vec<double> v) {
    *reinterpret_cast<Narrow<W>*>(out + i) = __builtin_convertvector(v * factor, Narrow<W>);
  };
  const Vec<double> last = load_as_double(values + n - width);
  for (Index i = 0; i + width < n; i += width) put(i, load_as_double(values + i));
  put(n - width, last);
}

/// y += factor * x.
template <class T, class U> inline void add_scaled(T* y, T factor, const U* x, Index n) {
#pragma omp simd
  for (Index i = 0; i < n; ++i) y[i] += factor * T(x[i]);
}

/// Sums `count` rows, each times its factor, into `Width` vectors that stay in registers.
template <int Width, class T, class Factor, class Row>
[[gnu::always_inline]] inline void accumulate_rows(Vec<T> (&sums)[Width], Index count,
                                                   Factor&& factor, Row&& row) {
  for (Index i = 0; i < count; ++i) {
    const T scale = factor(i);
    const T* values = row(i);
    unroll<Width>([&](int v) { sums[v] += scale * load(values + v * lanes<T>); });
  }
}

/// Cuts `length`, a multiple of `Step` vectors, into runs of at most `Most` such steps, and calls
/// body(start, std::integral_constant<int, vectors>) for each.
template <class T, int Most, int Step = 1, class Body>
[[gnu::always_inline]] inline void for_each_run(Index length, Body&& body) {
  constexpr int step = Step * lanes<T>;
  for (Index start = 0; start < length; start += Most * step) {
    with_constant<Most>(ceil_div(length - start, step), [&](auto steps) {
      body(start, std::integral_constant<int, Step * steps()>{});
    });
  }
}

/// Like dot, but in T's own precision.
template <class T> inline T vector_dot(const T* a, const T* b, Index n) {
  Vec<T> sums{};
  Index i = 0;
  for (; i + lanes<T> <= n; i += lanes<T>) sums += load(a + i) * load(b + i);
  if (i > 0 && i < n) {
    const Vec<T> last = load(a + n - lanes<T>) * load(b + n - lanes<T>);
    sums += lane_numbers<T>() < IntOf<T>(i + lanes<T> - n) ? Vec<T>{} : last;
  }
  T sum = lane_sum(sums);
  for (Index k = 0; n < lanes<T> && k < n; ++k) sum += a[k] * b[k];
  return sum;
}

/// Adds `count` rows of any length n, each times its factor, to `out`.
template <class T, class Factor, class Row>
[[gnu::always_inline]] inline void add_rows(T* out, Index n, Index count, Factor&& factor,
                                            Row&& row) {
  const auto add_run = [&](Index first, auto width, Index skipped) {
    Vec<T> sums[width()] = {};
    accumulate_rows<width(), T>(sums, count, factor, [&](Index i) { return row(i) + first; });
    if (skipped) sums[0] = lane_numbers<T>() < IntOf<T>(skipped) ? Vec<T>{} : sums[0];
    unroll<width()>([&](int v) {
      store(out + first + v * lanes<T>, load(out + first + v * lanes<T>) + sums[v]);
    });
  };
  const Index whole = n / lanes<T> * lanes<T>;
  for_each_run<T, 8>(whole, [&](Index first, auto width) { add_run(first, width, 0); });
  if (whole == 0) {
    for (Index i = 0; i < count; ++i) add_scaled(out, T(factor(i)), row(i), n);
  } else if (whole < n) {
    // The last vector overlaps the one before it.
    add_run(n - lanes<T>, std::integral_constant<int, 1>{}, whole + lanes<T> - n);
  }
}

}  // namespace sparselens::detail
