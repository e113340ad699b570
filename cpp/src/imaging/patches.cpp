// Copying is bound by memory, so this is built once, with the dispatcher.
#include "sparselens/patches.hpp"

#include "detail/checks.hpp"
#include "detail/parallel.hpp"
#include "detail/simd.hpp"

namespace sparselens {

using namespace detail;

PatchGrid::PatchGrid(Shape shape, Shape size, Shape stride) : shape_(shape), size_(size) {
  for (int axis = 0; axis < 3; ++axis) {
    require_positive("size", size[axis]);
    require_positive("stride", stride[axis]);
    const Index last = shape[axis] - size[axis];
    if (last < 0) {
      refuse("a patch of ", size[axis], " does not fit in ", shape[axis], " samples along axis ",
             axis);
    }
    for (Index corner = 0; corner < last; corner += stride[axis]) corners_[axis].push_back(corner);
    corners_[axis].push_back(last);
  }
}

Index PatchGrid::count() const {
  return std::ssize(corners_[0]) * std::ssize(corners_[1]) * std::ssize(corners_[2]);
}

void PatchGrid::check_range(Index first, Index n) const {
  if (first < 0 || n < 0 || first + n > count()) {
    refuse("patches ", first, " to ", first + n, " are out of range: there are ", count());
  }
}

/// Calls visit(patch, offset in it, offset in the image, length) for each contiguous run of
/// patches `first` to `last` that lies in rows `top` to `bottom` of the image.
template <class Visit>
void PatchGrid::for_runs(Index first, Index last, Index top, Index bottom, Visit&& visit) const {
  const Index deep = std::ssize(corners_[2]), across = std::ssize(corners_[1]);
  const Index runs = deep == 1 ? 1 : size_[1], length = size_[1] * size_[2] / runs;
  const Index row_length = shape_[1] * shape_[2], bands = shape_[2], height = size_[0];
  Index i = first / deep / across, j = first / deep % across, k = first % deep;
  for (Index patch = first; patch < last; ++patch) {
    const Index row = corners_[0][i], start = corners_[1][j] * bands + corners_[2][k];
    for (Index y = std::max<Index>(top - row, 0); y < std::min(bottom - row, height); ++y) {
      for (Index run = 0; run < runs; ++run) {
        visit(patch, (y * runs + run) * length, (row + y) * row_length + start + run * bands,
              length);
      }
    }
    if (++k == deep && (k = 0, ++j == across)) j = 0, ++i;
  }
}

template <class T>
void PatchGrid::extract(const T* image, Index first, Index n, T* patches,
                        const Execution& execution) const {
  check_range(first, n);
  const Index area = features();
  parallel_for(n, ceil_div(1 << 18, area), resolved(execution), [&](Index begin, Index end, int) {
    for_runs(first + begin, first + end, 0, shape_[0],
             [=](Index patch, Index inside, Index at, Index length) {
               T* out = patches + (patch - first) * area + inside;
               Index f = 0;
               for (; f + lanes<T> <= length; f += lanes<T>) store(out + f, load(image + at + f));
               for (; f < length; ++f) out[f] = image[at + f];
             });
  });
}

template <class T>
void PatchGrid::accumulate(MatrixView<T> patches, Index first, T* sums,
                           const Execution& execution) const {
  if (patches.cols != features()) {
    refuse("patches has shape ", shape_of(patches), " but a patch has ", features(), " values");
  }
  check_range(first, patches.rows);
  if (patches.rows == 0) return;
  // Each task owns some rows of the image, so every sum keeps its order.
  const Index last = first + patches.rows, across = count() / std::ssize(corners_[0]);
  const Index top = corners_[0][first / across],
              rows = corners_[0][(last - 1) / across] + size_[0] - top;
  const Execution threads = resolved(execution);
  const Index tasks = std::clamp<Index>(patches.rows * patches.cols >> 18, 1, threads.n_threads);
  parallel_for(rows, ceil_div(rows, tasks), threads, [&](Index begin, Index end, int) {
    for_runs(first, last, top + begin, top + end,
             [=](Index patch, Index inside, Index at, Index length) {
               add_scaled(sums + at, T{1}, patches.row(patch - first) + inside, length);
             });
  });
}

template <class T> void PatchGrid::average(T* sums) const {
  std::array<std::vector<T>, 3> covers;
  for (int axis = 0; axis < 3; ++axis) {
    covers[axis].resize(shape_[axis]);
    for (const Index corner : corners_[axis]) {
      for (Index i = 0; i < size_[axis]; ++i) ++covers[axis][corner + i];
    }
    if (std::count(covers[axis].begin(), covers[axis].end(), T{0})) {
      refuse("the stride exceeds the size along axis ", axis, ", so the patches leave gaps");
    }
  }
  for (const T down : covers[0]) {
    for (const T across : covers[1]) {
      for (const T deep : covers[2]) *sums++ /= down * across * deep;
    }
  }
}

template void PatchGrid::extract(const float*, Index, Index, float*, const Execution&) const;
template void PatchGrid::extract(const double*, Index, Index, double*, const Execution&) const;
template void PatchGrid::accumulate(MatrixView<float>, Index, float*, const Execution&) const;
template void PatchGrid::accumulate(MatrixView<double>, Index, double*, const Execution&) const;
template void PatchGrid::average(float*) const;
template void PatchGrid::average(double*) const;

}  // namespace sparselens
