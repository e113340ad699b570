// Codes on their way out of a solver: sorted, rescaled and joined into one sparse matrix.
#pragma once
#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "detail/simd.hpp"

namespace sparselens::detail {

/// The codes of one task's signals, which may be set in any order.
template <class T> class CodeChunk {
 public:
  void reset(Index rows) {
    spans_.assign(rows, {0, 0});
    indices_.clear();
    values_.clear();
  }

  /// Stores a code found for unit atoms and a unit signal.
  template <class W>
  void set(Index row, const std::int32_t* atoms, const W* values, Index count, double signal_norm,
           const double* inverse_norms) {
    const Index start = std::ssize(indices_);
    indices_.resize(start + count);
    values_.resize(start + count);
    // Counting the smaller indices sorts without a branch.
    constexpr int width = lanes<std::int32_t>;
    keys_.resize(round_up(count, width));
    std::fill(keys_.begin(), keys_.end(), 0);
    std::copy_n(atoms, count, keys_.begin());
    for (Index first = 0; first < count; first += width) {
      const auto keys = load(keys_.data() + first);
      Vec<std::int32_t> ranks{};
      for (Index i = 0; i < count; ++i) ranks -= keys > atoms[i];
      store(keys_.data() + first, ranks);
    }
    for (Index i = 0; i < count; ++i) {
      indices_[start + keys_[i]] = atoms[i];
      values_[start + keys_[i]] = T(values[i] * signal_norm * inverse_norms[atoms[i]]);
    }
    spans_[row] = {start, start + count};
  }

  Index rows() const { return std::ssize(spans_); }

  void append_to(CsrMatrix<T>& codes) const {
    for (const auto& [first, last] : spans_) {
      codes.indices.insert(codes.indices.end(), indices_.begin() + first, indices_.begin() + last);
      codes.values.insert(codes.values.end(), values_.begin() + first, values_.begin() + last);
      codes.indptr.push_back(std::ssize(codes.indices));
    }
  }

 private:
  std::vector<std::pair<Index, Index>> spans_;
  Buffer<std::int32_t> indices_, keys_;
  Buffer<T> values_;
};

/// Appends chunks in order as they finish, so that the result is never held twice.
template <class T> class CodeCollector {
 public:
  CodeCollector(CsrMatrix<T>& codes, Index rows, Index cols) : codes_(codes) {
    codes.rows = rows;
    codes.cols = cols;
    codes.indptr.reserve(rows + 1);
  }

  void add(Index first_row, const CodeChunk<T>& chunk) {
    const std::lock_guard lock(mutex_);
    if (first_row != rows_done()) {
      waiting_.emplace(first_row, chunk);
      return;
    }
    append(chunk);
    for (auto next = waiting_.begin(); next != waiting_.end() && next->first == rows_done();) {
      append(next->second);
      next = waiting_.erase(next);
    }
  }

 private:
  Index rows_done() const { return std::ssize(codes_.indptr) - 1; }

  void append(const CodeChunk<T>& chunk) {
    chunk.append_to(codes_);
    // Reserved pages cost nothing until they are written, and spare a late, large copy.
    const double expected =
        double(codes_.values.size()) / double(rows_done()) * double(codes_.rows);
    if (double(codes_.values.capacity()) < expected) {
      codes_.indices.reserve(std::size_t(1.5 * expected));
      codes_.values.reserve(std::size_t(1.5 * expected));
    }
  }

  CsrMatrix<T>& codes_;
  std::mutex mutex_;
  std::map<Index, CodeChunk<T>> waiting_;
};

}  // namespace sparselens::detail
