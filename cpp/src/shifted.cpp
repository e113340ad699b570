// A lenslet camera's response to a volume. It is the same for every lenslet, so with one plane for
// each sample of a lenslet and one for each pixel, it is a sparse sum of shifted planes.
#include "detail/checks.hpp"
#include "detail/parallel.hpp"
#include "detail/simd.hpp"
#include "kernels.hpp"

namespace sparselens::detail {

void add_shifted(const CsrMatrix<float>& taps, const float* input, PlaneStack shape, float* output,
                 Index n_outputs, const Execution& execution) {
  const Index stride = shape.cols + 2 * shape.margin,
              plane = (shape.rows + 2 * shape.margin) * stride;
  const Index room = shape.count * plane - (shape.rows - 1) * stride - shape.cols;
  const auto outside = [room](Index offset) { return offset < 0 || offset > room; };
  if (n_outputs < 1 || std::any_of(taps.indices.begin(), taps.indices.end(), outside)) {
    refuse("a tap lies outside the planes");
  }
  // Narrow planes take four rows at once, so that more sums are in flight.
  const Index together = shape.cols <= 3 * lanes<float> ? 4 : 1;
  parallel_for(shape.rows, 8, execution, [&](Index first, Index last, int) {
    for (Index r = 0; r < taps.rows; ++r) {
      const std::int32_t* offsets = taps.indices.data() + taps.indptr[r];
      const float* weights = taps.values.data() + taps.indptr[r];
      const Index count = taps.indptr[r + 1] - taps.indptr[r];
      float* out = output + r % n_outputs * shape.rows * shape.cols;
      Index i = first;
      for (; together > 1 && shape.cols >= lanes<float> && i + 4 <= last; i += 4) {
        for (Index done = 0; done < shape.cols; done += lanes<float>) {
          const Index j = std::min(done, shape.cols - lanes<float>);
          Vec<float> sums[4] = {};
          for (Index t = 0; t < count; ++t) {
            const float* from = input + offsets[t] + i * stride + j;
            unroll<4>([&](int k) { sums[k] += weights[t] * load(from + k * stride); });
          }
          unroll<4>([&](int k) {
            float* to = out + (i + k) * shape.cols + j;
            store(to, load(to) + (lane_numbers<float>() < int(done - j) ? Vec<float>{} : sums[k]));
          });
        }
      }
      for (; i < last; ++i) {
        add_rows(
            out + i * shape.cols, shape.cols, count, [&](Index t) { return weights[t]; },
            [&](Index t) { return input + offsets[t] + i * stride; });
      }
    }
  });
}

}  // namespace sparselens::detail
