// K-SVD's update: each atom in turn, with its codes, takes one step of the power method toward
// the best fit of the residual of the signals that use it (Rubinstein, Zibulevsky and Elad, 2008).
#pragma once
#include <bit>
#include <functional>
#include <numeric>

#include "detail/parallel.hpp"
#include "learning/state.hpp"

namespace sparselens::detail {

template <class T> class AtomSweep {
 public:
  /// Given an atom's number and the direction that would fit best, writes the new unit atom.
  using Choose = std::function<void(Index k, const double* pull, double* atom)>;

  /// Signals go in shards whose number depends on the data alone, so the sums keep their order.
  AtomSweep(MatrixView<T> signals, const CsrMatrix<T>& codes, const Matrix<double>& atoms,
            Buffer<T>& residuals, const Execution& execution)
      : n_(signals.cols),
        residuals_(residuals),
        shards_(std::bit_floor(std::size_t(
            std::clamp<Index>(std::ssize(codes.values) / codes.cols * n_ / 8192, 1, 8)))) {
    const Matrix<T> rounded(atoms.view());
    residuals_.resize(signals.rows * n_);
    for_shards(execution, [&](Shard& shard, Index s) {
      const Index first = signals.rows * s / std::ssize(shards_),
                  last = signals.rows * (s + 1) / std::ssize(shards_);
      shard.starts.assign(codes.cols + 2, 0);
      for (Index e = codes.indptr[first]; e < codes.indptr[last]; ++e)
        ++shard.starts[codes.indices[e] + 2];
      std::partial_sum(shard.starts.begin(), shard.starts.end(), shard.starts.begin());
      shard.uses.resize(shard.starts.back());
      shard.pull.resize(round_up(n_, 16));
      for (Index row = first; row < last; ++row) {
        write_residual(signals, codes, rounded.view(), row, residual(row));
        for (Index e = codes.indptr[row]; e < codes.indptr[row + 1]; ++e) {
          shard.uses[shard.starts[codes.indices[e] + 1]++] = {row, codes.values[e]};
        }
      }
    });
  }

  void run(Matrix<double>& atoms, const Choose& choose, const Execution& execution) {
    Buffer<T> before(n_), after(n_);
    std::vector<double> pull(n_);
    // One pass over the shards finishes an atom and starts the next.
    for (Index k = 0; k <= atoms.rows; ++k) {
      const T overlap = k > 0 ? T(dot(before.data(), after.data(), n_)) : T{0};
      for_shards(execution, [&](Shard& shard, Index) {
        if (k > 0) refit(shard, k - 1, before.data(), after.data(), overlap);
        if (k < atoms.rows) gather(shard, k);
      });
      if (k == atoms.rows) return;
      std::fill(pull.begin(), pull.end(), 0.0);
      for (const Shard& shard : shards_) {
        add_scaled(pull.data(), 1.0, shard.pull.data(), n_);
        add_scaled(pull.data(), shard.use, atoms.row(k), n_);
      }
      std::copy_n(atoms.row(k), n_, before.data());
      choose(k, pull.data(), atoms.row(k));
      std::copy_n(atoms.row(k), n_, after.data());
    }
  }

  T* residual(Index row) { return &residuals_[row * n_]; }

  /// Calls visit(row, code) for each signal that uses atom k.
  template <class Visit> void for_users(Index k, Visit&& visit) const {
    for (const Shard& shard : shards_) {
      for (Index u = shard.starts[k]; u < shard.starts[k + 1]; ++u)
        visit(shard.uses[u].row, shard.uses[u].code);
    }
  }

 private:
  struct Use {
    Index row;
    T code;
  };
  struct alignas(64) Shard {
    std::vector<Index> starts;
    Buffer<Use> uses;
    Buffer<T> pull;
    double use = 0;
  };

  /// One run of shards a thread, so that each keeps finding its residuals in its own cache.
  template <class Work> void for_shards(const Execution& execution, Work&& work) {
    const Index count = std::ssize(shards_);
    parallel_for(count, ceil_div(count, execution.n_threads), execution,
                 [&](Index first, Index last, int) {
                   for (Index s = first; s < last; ++s) work(shards_[s], s);
                 });
  }

  void gather(Shard& shard, Index k) {
    const Use* uses = shard.uses.data() + shard.starts[k];
    const Index count = shard.starts[k + 1] - shard.starts[k];
    std::fill(shard.pull.begin(), shard.pull.end(), T{0});
    add_rows(
        shard.pull.data(), n_, count, [&](Index u) { return uses[u].code; },
        [&](Index u) { return residual(uses[u].row); });
    shard.use = 0;
    for (Index u = 0; u < count; ++u) shard.use += double(uses[u].code) * uses[u].code;
  }

  void refit(Shard& shard, Index k, const T* before, const T* after, T overlap) {
    for (Index u = shard.starts[k]; u < shard.starts[k + 1]; ++u) {
      T* values = residual(shard.uses[u].row);
      const T old = shard.uses[u].code, code = old * overlap + vector_dot(values, after, n_);
      add_rows(
          values, n_, 2, [&](Index i) { return i ? -code : old; },
          [&](Index i) { return i ? after : before; });
      shard.uses[u].code = code;
    }
  }

  Index n_;
  Buffer<T>& residuals_;
  std::vector<Shard> shards_;
};

}  // namespace sparselens::detail
