// Adaptive binary arithmetic coding, in integers alone, so every machine reads the same bits.
// A writer, a reader and a meter share one call: code(context, bit) returns the bit.
#pragma once
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "sparselens/matrix.hpp"

namespace sparselens::detail {

/// The chance of a zero: the mean of an estimate that adapts quickly and one that adapts slowly.
struct Odds {
  std::uint16_t quick = 1 << 15, slow = 1 << 15;

  std::uint32_t of_zero() const { return (quick + slow) / 2; }

  void learn(bool bit) {
    const int target = bit ? 64 : 65535 - 64;
    quick = std::uint16_t(quick + (target - quick) / 32);
    slow = std::uint16_t(slow + (target - slow) / 256);
  }
};

/// The interval that the bits so far allow. Its leading bytes leave once they are settled.
class Interval {
 protected:
  std::uint32_t middle(std::uint32_t of_zero) const {
    return low_ + std::uint32_t(std::uint64_t(high_ - low_) * of_zero >> 16);
  }

  template <class Settled> void narrow(std::uint32_t middle, bool bit, Settled&& settled) {
    (bit ? low_ : high_) = middle + bit;
    for (; (low_ ^ high_) >> 24 == 0; low_ <<= 8, high_ = high_ << 8 | 255) settled(low_ >> 24);
  }

  std::uint32_t low_ = 0, high_ = ~0u;
};

class BitWriter : Interval {
 public:
  BitWriter(std::vector<Odds>& odds, Matrix<std::int64_t>& counts) : odds_(odds), counts_(counts) {}

  bool code(Index context, bool bit) {
    put(odds_[context].of_zero(), bit);
    odds_[context].learn(bit);
    ++counts_.row(context)[bit];
    return bit;
  }
  bool plain(bool bit) { return put(1 << 15, bit); }

  /// The reader supplies zeros after the end, so none are stored there.
  std::vector<std::uint8_t> finish() {
    if (low_ > 0) bytes_.push_back(std::uint8_t((low_ >> 24) + 1));
    while (!bytes_.empty() && bytes_.back() == 0) bytes_.pop_back();
    return std::move(bytes_);
  }

 private:
  bool put(std::uint32_t of_zero, bool bit) {
    narrow(middle(of_zero), bit, [&](std::uint32_t byte) { bytes_.push_back(std::uint8_t(byte)); });
    return bit;
  }

  std::vector<Odds>& odds_;
  Matrix<std::int64_t>& counts_;
  std::vector<std::uint8_t> bytes_;
};

class BitReader : Interval {
 public:
  BitReader(std::vector<Odds> odds, MatrixView<std::uint8_t> bytes)
      : odds_(std::move(odds)), next_(bytes.data), end_(bytes.row(bytes.rows)) {
    for (int i = 0; i < 4; ++i) shift();
  }

  bool code(Index context, bool) {
    const bool bit = get(odds_[context].of_zero());
    odds_[context].learn(bit);
    return bit;
  }
  bool plain(bool) { return get(1 << 15); }

 private:
  void shift() { value_ = value_ << 8 | (next_ < end_ ? *next_++ : 0); }

  bool get(std::uint32_t of_zero) {
    const std::uint32_t split = middle(of_zero);
    const bool bit = value_ > split;
    narrow(split, bit, [&](std::uint32_t) { shift(); });
    return bit;
  }

  std::vector<Odds> odds_;
  const std::uint8_t *next_, *end_;
  std::uint32_t value_ = 0;
};

/// Adds up what bits would cost, and changes nothing.
struct BitMeter {
  const std::vector<Odds>& odds;
  float bits = 0;

  bool code(Index context, bool bit) {
    const std::uint32_t of_zero = odds[context].of_zero();
    bits += costs[(bit ? 65535 - of_zero : of_zero) >> 6];
    return bit;
  }
  bool plain(bool bit) {
    bits += 1;
    return bit;
  }

 private:
  static inline const auto costs = [] {
    std::array<float, 1024> table{};
    for (int i = 0; i < 1024; ++i) table[i] = -std::log2((float(i) + 0.5f) / 1024);
    return table;
  }();
};

}  // namespace sparselens::detail
