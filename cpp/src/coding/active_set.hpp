// The atoms in use by one lasso code, with an orthonormal basis of their span.
//
// Each basis direction is kept as its coefficients on the active atoms and its inner products
// with a few candidate atoms. Adding or dropping an atom then takes only sums of whole rows,
// where a Cholesky factor would take triangular solves, which do not vectorise.
#pragma once
#include <algorithm>
#include <cmath>

#include "detail/simd.hpp"

namespace sparselens::detail {

template <class W> class ActiveSet {
 public:
  /// Two cache lines: more make each step dearer, and fewer need more passes over the atoms.
  static constexpr int n_candidates = 128 / sizeof(W);
  static constexpr int candidate_vectors = n_candidates / lanes<W>;

  Index size = 0;
  // One entry an active atom. The floating-point ones are zero from `size` on.
  Buffer<std::int32_t> atoms;
  Buffer<W> codes;
  Buffer<W> signs;  ///< The sign that each code must keep, or 0 if it is free.
  Buffer<W> slack;  ///< Scratch that follows its atom when another is dropped.
  /// One entry a candidate, then one an active atom: the result of combine().
  Buffer<W> combination;

  ActiveSet() { grow(32); }

  void clear() {
    for (auto* values : {&codes, &signs, &slack}) std::fill_n(values->data(), width(), W{0});
    size = 0;
  }

  Index width() const { return round_up(size, lanes<W>); }
  W* direction(Index k) { return basis_.data() + k * stride_; }
  W* coefficients(Index k) { return direction(k) + n_candidates; }
  W* atom_combination() { return combination.data() + n_candidates; }

  /// combination = sum over directions k of factor(k) * direction(k).
  template <class Factor> [[gnu::flatten]] void combine(Factor&& factor) {
    for_each_run<W, 12>(n_candidates + width(), [&](Index start, auto vectors) {
      Vec<W> sums[vectors()] = {};
      accumulate_rows<vectors(), W>(sums, size, factor,
                                    [&](Index k) { return direction(k) + start; });
      unroll<vectors()>([&](int v) { store(combination.data() + start + v * lanes<W>, sums[v]); });
    });
  }

  /// Leaves the active atoms' inverse Gram matrix times `slack` in atom_combination().
  void solve_slack() {
    combine([&](Index k) { return W(dot(coefficients(k), slack.data(), size)); });
  }

  /// Sets the directions' inner products with new candidates from those of the active atoms.
  [[gnu::flatten]] void set_candidates(const W* products) {
    constexpr int rows = std::max(1, vector_registers / 2 / candidate_vectors);
    for (Index first = 0; first < size; first += rows) {
      with_constant<rows>(size - first, [&](auto count) {
        Vec<W> sums[count()][candidate_vectors] = {};
        for (Index i = 0; i < size; ++i) {
          unroll<count()>([&](int r) {
            const W factor = coefficients(first + r)[i];
            unroll<candidate_vectors>([&](int v) {
              sums[r][v] += factor * load(products + i * n_candidates + v * lanes<W>);
            });
          });
        }
        unroll<count()>([&](int r) {
          unroll<candidate_vectors>(
              [&](int v) { store(direction(first + r) + v * lanes<W>, sums[r][v]); });
        });
      });
    }
  }

  /// The atom whose code first reaches zero as codes move by up to `step` times
  /// atom_combination(), or -1. Shortens `step` to that point.
  Index first_crossing(W& step) {
    const W* move = atom_combination();
    Vec<W> overshoot{};
    for (Index i = 0; i < size; i += lanes<W>) {
      overshoot = max_of(overshoot, -load(&signs[i]) * (load(&codes[i]) + step * load(move + i)));
    }
    if (!(lane_max(overshoot) > 0)) return -1;
    ArgMax<W> soonest(width());
    for (Index i = 0; i < size; i += lanes<W>) {
      const Vec<W> sign = load(&signs[i]), fall = -sign * step * load(move + i);
      const Vec<W> room = max_of(sign * load(&codes[i]), splat(epsilon<W> * epsilon<W>));
      soonest.offer(fall > 0 ? fall / room : Vec<W>{}, i);
    }
    const Index i = soonest.position();
    if (i >= 0) step = codes[i] * signs[i] > 0 ? -codes[i] / move[i] : W{0};
    return i;
  }

  void move_codes(W step) {
    for (Index i = 0; i < size; i += lanes<W>) {
      store(&codes[i], load(&codes[i]) + step * load(atom_combination() + i));
    }
  }

  /// Adds an atom. `combination` holds its projection on the span: as the candidates' products
  /// with what is left of it, then as coefficients. `scale` is one over the norm of what is left.
  void add(std::int32_t atom, W code, W sign, W scale) {
    if (size + 1 >= capacity_) grow(2 * capacity_);
    if (size % lanes<W> == 0) {
      for (Index k = 0; k < size; ++k) store(coefficients(k) + size, Vec<W>{});
      store(atom_combination() + size, Vec<W>{});
    }
    W* added = direction(size);
    unroll<candidate_vectors>(
        [&](int v) { store(added + v * lanes<W>, scale * load(&combination[v * lanes<W>])); });
    // Whole vectors, so that the next loads need not wait for a narrower store.
    const Index last = size / lanes<W> * lanes<W>;
    const auto is_new = lane_numbers<W>() == IntOf<W>(size - last);
    W* weights = coefficients(size);
    for (Index i = 0; i < last; i += lanes<W>) {
      store(weights + i, -scale * load(atom_combination() + i));
    }
    store(weights + last, is_new ? splat(scale) : -scale * load(atom_combination() + last));
    store(&codes[last], is_new ? splat(code) : load(&codes[last]));
    store(&signs[last], is_new ? splat(sign) : load(&signs[last]));
    atoms[size++] = atom;
  }

  /// Drops atom i; the last atom takes its place. A reflection gathers the atom's coefficients
  /// in the last direction, which is dropped too and left in direction(size).
  [[gnu::flatten]] void drop(Index i) {
    const Index last = size - 1;
    W energy = 0;
    for (Index k = 0; k < size; ++k) {
      mirror_[k] = coefficients(k)[i];
      energy += mirror_[k] * mirror_[k];
    }
    const W norm = std::copysign(std::sqrt(energy), mirror_[last]);
    mirror_[last] += norm;
    const W scale = -1 / (norm * mirror_[last]);
    for_each_run<W, 12>(n_candidates + width(), [&](Index start, auto vectors) {
      Vec<W> sums[vectors()] = {};
      accumulate_rows<vectors(), W>(
          sums, size, [&](Index k) { return mirror_[k]; },
          [&](Index k) { return direction(k) + start; });
      for (Index k = 0; k < size; ++k) {
        W* row = direction(k) + start;
        const W factor = scale * mirror_[k];
        unroll<vectors()>(
            [&](int v) { store(row + v * lanes<W>, load(row + v * lanes<W>) + factor * sums[v]); });
      }
    });
    const auto close_gap = [&](W* values) {
      values[i] = values[last];
      values[last] = 0;
    };
    for (Index k = 0; k < last; ++k) close_gap(coefficients(k));
    for (auto* values : {&codes, &signs, &slack}) close_gap(values->data());
    atoms[i] = atoms[last];
    size = last;
  }

 private:
  void grow(Index capacity) {
    const Index stride = n_candidates + capacity + 64 / sizeof(W);
    Buffer<W> basis(capacity * stride, W{0});
    for (Index k = 0; k < size; ++k) std::copy_n(direction(k), stride_, basis.data() + k * stride);
    basis_ = std::move(basis);
    stride_ = stride;
    capacity_ = capacity;
    atoms.resize(capacity);
    for (auto* values : {&codes, &signs, &slack, &mirror_}) values->resize(capacity, W{0});
    combination.resize(stride, W{0});
  }

  Index capacity_ = 0, stride_ = 0;
  Buffer<W> basis_, mirror_;
};

}  // namespace sparselens::detail
