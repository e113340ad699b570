// Lossy coding of a plane by sparse codes of blocks. docs/files.md describes the stream.
#pragma once
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "sparselens/matrix.hpp"
#include "sparselens/runtime.hpp"

namespace sparselens {

/// The classes of blocks of one size. Each has a linear predictor of the block from the samples
/// on its border, and orthonormal atoms that code the prediction's error.
struct BlockClasses {
  Index count = 0;               ///< A power of two, at most 64.
  MatrixView<float> predictors;  ///< (count * border, samples).
  MatrixView<float> atoms;       ///< (count * atoms, samples), the most used first.
};

struct CodecModel {
  std::array<BlockClasses, 4> sizes;  ///< For blocks of 4, 8, 16 and 32 across.
  MatrixView<std::uint16_t> odds;     ///< One row: each context's chance of a zero, in 65536ths.
};

/// Encodes one plane, and remembers the block sizes and classes that it last chose.
class PlaneEncoder {
 public:
  virtual ~PlaneEncoder() = default;

  /// Codes at this quantisation step. Without `search` it keeps its last choices, which is far
  /// quicker. It minimises squared error + worth * step^2 * bits.
  virtual std::vector<std::uint8_t> encode(float step, float worth, bool search) = 0;

  /// (contexts, 2): the zeros and ones of the last stream, to train the odds.
  virtual const Matrix<std::int64_t>& counts() const = 0;
};

class Codec {
 public:
  virtual ~Codec() = default;

  /// The plane is borrowed, and has a mean near zero. The encoder must not outlive the codec.
  virtual std::unique_ptr<PlaneEncoder> encoder(MatrixView<float> plane) const = 0;

  /// Any bytes give some plane, or throw std::invalid_argument.
  virtual Matrix<float> decode(MatrixView<std::uint8_t> stream, Index height, Index width,
                               float step) const = 0;
};

/// If `odds` is empty, zeros and ones start equally likely in every context.
std::unique_ptr<Codec> make_codec(const CodecModel& model);

}  // namespace sparselens
