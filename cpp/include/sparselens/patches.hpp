#pragma once
#include <array>
#include <vector>

#include "sparselens/matrix.hpp"
#include "sparselens/runtime.hpp"

namespace sparselens {

/// The patches of a row-major (height, width, bands) array, in row-major order of their corners.
/// Along each axis, the last patch ends at the border, whatever the stride. T is float or double.
class PatchGrid {
 public:
  using Shape = std::array<Index, 3>;

  PatchGrid(Shape shape, Shape size, Shape stride);

  const Shape& shape() const { return shape_; }
  Index count() const;
  Index features() const { return size_[0] * size_[1] * size_[2]; }

  /// Writes `n` patches, from number `first` on, as rows.
  template <class T>
  void extract(const T* image, Index first, Index n, T* patches,
               const Execution& execution = {}) const;

  /// Adds rows of patches, from number `first` on, to their places in `sums`.
  template <class T>
  void accumulate(MatrixView<T> patches, Index first, T* sums,
                  const Execution& execution = {}) const;

  /// Turns the sums of all the patches into means. Refuses a stride that leaves gaps.
  template <class T> void average(T* sums) const;

 private:
  void check_range(Index first, Index n) const;
  template <class Visit>
  void for_runs(Index first, Index last, Index top, Index bottom, Visit&& visit) const;

  Shape shape_, size_;
  std::array<std::vector<Index>, 3> corners_;
};

}  // namespace sparselens
