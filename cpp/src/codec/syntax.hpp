// The stream's syntax, written once for the writer, the reader and the meter. Stored files depend
// on every number here.
#pragma once
#include <algorithm>
#include <bit>
#include <cstdlib>

#include "detail/checks.hpp"

namespace sparselens::detail {

inline constexpr int block_sizes = 4, least_side = 4, most_side = 32;
inline constexpr int most_classes = 64, most_atoms = 256;

/// A block's class and its codes, as multiples of the step. None from `used` on is other than zero.
struct BlockCodes {
  int size = 0, kind = 0, used = 0;  ///< Its side is least_side << size.
  std::array<std::int32_t, most_atoms> levels;
};

/// What the blocks above and to the left tell of a block.
struct Neighbours {
  int smaller = 0;  ///< How many of the two are smaller.
  int busy = 0;     ///< How densely they use codes, below `Syntax::busies`.
};

template <class Bits> class Syntax {
 public:
  static constexpr int busies = 5, octaves = 9, places = 14, nearby = 7, extents = 3, unary = 4;
  static constexpr Index splits = 0, any = splits + block_sizes * 3 * busies,
                         kinds = any + block_sizes * busies,
                         lengths = kinds + block_sizes * 2 * most_classes,
                         halves = lengths + block_sizes * busies * octaves,
                         nonzeros = halves + block_sizes * octaves,
                         magnitudes = nonzeros + block_sizes * places * nearby * extents,
                         contexts = magnitudes + block_sizes * 3 * (nearby + 1) * unary;

  explicit Syntax(Bits& bits) : bits_(bits) {}

  bool split(int size, Neighbours around, bool divided) {
    return bits_.code(splits + (size * 3 + around.smaller) * busies + around.busy, divided);
  }

  /// Reading fills in the block, which must start with zeros. Writing leaves it as it is.
  void block(BlockCodes& block, Neighbours around, int n_classes, int n_atoms) {
    head(block, around, n_classes);
    if (block.used > n_atoms) refuse("a block has more codes than atoms");
    for (int i = block.used - 1; i >= 0; --i) {
      block.levels[i] = level(block, i, context(block, i), block.levels[i]);
    }
  }

  void head(BlockCodes& block, Neighbours around, int n_classes) {
    const bool coded = bits_.code(any + block.size * busies + around.busy, block.used > 0);
    int node = 1;
    for (int bit = n_classes / 2; bit > 0; bit /= 2) {
      node = 2 * node +
             bits_.code(kinds + (2 * block.size + coded) * most_classes + node, block.kind & bit);
    }
    block.kind = node - n_classes;
    if (!coded) return;
    const Index row = lengths + (block.size * busies + around.busy) * octaves;
    int octave = 0, used = 1;
    while (octave < octaves - 1 && bits_.code(row + octave, block.used >> (octave + 1))) ++octave;
    for (int bit = octave - 1; bit >= 0; --bit) {
      const bool set = block.used >> bit & 1;
      used = 2 * used + (bit == octave - 1 ? bits_.code(halves + block.size * octaves + octave, set)
                                           : bits_.plain(set));
    }
    block.used = used;
  }

  /// How large the codes are that follow code i, and so were sent before it.
  static int context(const BlockCodes& block, int i) {
    constexpr int weights[] = {3, 3, 2, 2, 2, 1, 1, 1, 1, 1, 1};
    int sum = 0;
    for (int k = std::min<int>(std::size(weights), block.used - i - 1); k > 0; --k) {
      sum += weights[k - 1] * std::min(std::abs(block.levels[i + k]), 32);
    }
    return (sum > 1) + (sum > 4) + (sum > 8) + (sum > 14) + (sum > 24) + (sum > 44) + (sum > 90);
  }

  std::int32_t level(const BlockCodes& block, int i, int near, std::int32_t value) {
    const int place = std::min(places - 1, half_octave(i));
    const int extent = (3 * i < 2 * block.used) + (3 * i < block.used);
    const Index row = (block.size * places + place) * nearby + std::min(near, nearby - 1);
    if (i < block.used - 1 && !bits_.code(nonzeros + row * extents + extent, value != 0)) return 0;

    const Index larger =
        magnitudes + ((block.size * 3 + (i > 0) + (i > 4)) * (nearby + 1) + near) * unary;
    const int given = std::abs(value);
    int size = 1;
    while (size <= unary && bits_.code(larger + size - 1, given > size)) ++size;
    if (size > unary) size += golomb(given - size, std::max(0, near - 5));
    return bits_.plain(value < 0) ? -size : size;
  }

 private:
  static int half_octave(int i) {
    const int octave = int(std::bit_width(unsigned(i))) - 1;
    return i < 2 ? i : 2 * octave + (i >> (octave - 1) & 1);
  }

  int golomb(int value, int order) {
    int base = 0;
    for (; bits_.plain(value >= base + (1 << order)); base += 1 << order++) {
      if (order > 26) refuse("a code is too large");
    }
    int rest = 0;
    while (order-- > 0) rest = 2 * rest + bits_.plain((value - base) >> order & 1);
    return base + rest;
  }

  Bits& bits_;
};

}  // namespace sparselens::detail
