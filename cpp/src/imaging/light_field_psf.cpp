// The light-field point spread function (PSF) as an operator from a volume to the sensor's views.
// The PSF is the same for every lenslet, so over the grid of lenslets it is a convolution: one
// matrix for each frequency. Together the matrices would fill gigabytes. Each is made again from
// the PSF's entries, in registers, which is also quicker than reading it.
#include <numbers>

#include "detail/checks.hpp"
#include "detail/parallel.hpp"
#include "detail/simd.hpp"
#include "kernels.hpp"

namespace sparselens::detail {
namespace {

using V = Vec<float>;
using Complex = std::complex<float>;
/// A frequency has a vector of real parts, and then one of imaginary parts.
constexpr Index width = lanes<float>, pair = 2 * width;
constexpr int rows_at_once = 4;

/// The PSF's entries from one vector of planes to one view, as a dense box.
struct Box {
  int top = 1 << 20, bottom = -top, left = top, right = bottom;
  Index first = 0;  ///< In the weights, where the box is (columns, rows, planes).

  bool empty() const { return left > right; }
  int reach() const { return std::max(-left, right); }
};

/// The frequencies k, -k, n/2 + k and n/2 - k share their cosines and sines, up to signs.
Index frequency_of(Index slot, Index n) {
  const Index k = slot / 4, members[] = {k, n - k, n / 2 + k, n / 2 - k};
  return members[slot % 4] % n;
}

class LightFieldPsf final : public LayeredResponse {
 public:
  LightFieldPsf(const std::vector<LayerTap>& entries, Index planes, Index views)
      : planes_(planes), views_(views), groups_(ceil_div(planes, width)) {
    require_positive("planes", planes);
    require_positive("views", views);
    boxes_.resize(views * groups_);
    const auto box_of = [&](const LayerTap& t) -> Box& {
      return boxes_[t.view * groups_ + t.plane / width];
    };
    for (const LayerTap& t : entries) {
      if (t.plane < 0 || t.plane >= planes || t.view < 0 || t.view >= views)
        refuse("a tap lies outside the planes or the views");
      Box& box = box_of(t);
      box = {std::min<int>(box.top, t.down), std::max<int>(box.bottom, t.down),
             std::min<int>(box.left, t.across), std::max<int>(box.right, t.across)};
      reach_ = std::max({reach_, std::abs(t.down), std::abs(t.across)});
    }
    Index size = 0;
    for (Box& box : boxes_) {
      box.first = size;
      if (!box.empty()) size += (box.right - box.left + 1) * (box.bottom - box.top + 1) * width;
    }
    weights_.assign(size, 0.0f);
    for (const LayerTap& t : entries) {
      const Box& box = box_of(t);
      const Index place = (t.across - box.left) * (box.bottom - box.top + 1) + t.down - box.top;
      weights_[box.first + place * width + t.plane % width] += t.weight;
    }
  }

  void forward(const Complex* planes, SpectrumShape shape, Complex* views,
               const Execution& execution) const override {
    multiply<false>(planes, shape, views, execution);
  }

  void adjoint(const Complex* views, SpectrumShape shape, Complex* planes,
               const Execution& execution) const override {
    multiply<true>(views, shape, planes, execution);
  }

 private:
  /// exp(2 pi i k shift / n) for each k below `count`, and each shift within reach.
  std::vector<Complex> waves(Index count, Index n) const {
    std::vector<Complex> table;
    for (Index k = 0; k < count; ++k) {
      for (Index shift = -reach_; shift <= reach_; ++shift)
        table.emplace_back(std::polar(1.0, 2 * std::numbers::pi * double(k * shift) / double(n)));
    }
    return table;
  }

  template <bool Adjoint>
  void multiply(const Complex* in, SpectrumShape shape, Complex* out,
                const Execution& requested) const {
    if (shape.rows < 1 || shape.cols < 2 || shape.cols % 2)
      refuse("the transform needs an even number of columns");
    const Execution execution = resolved(requested);
    const Index n = shape.cols, rows = shape.rows / 2 + 1, slots = 4 * (n / 4 + 1);
    const Index line = slots * pair, span = 2 * reach_ + 1;
    const auto down = waves(rows + rows_at_once, shape.rows), across = waves(slots / 4, n);
    std::vector<Index> frequencies(slots);
    for (Index slot = 0; slot < slots; ++slot) frequencies[slot] = frequency_of(slot, n);
    std::vector<Buffer<float>> rooms(execution.n_threads);

    const Index grain = std::min<Index>(rows_at_once, ceil_div(rows, execution.n_threads));
    parallel_for(rows, grain, execution, [&](Index first, Index last, int thread) {
      const Index count = last - first;
      rooms[thread].assign((groups_ + 1) * count * line + rows_at_once * span * pair, 0.0f);
      float *planes = rooms[thread].data(), *view = planes + groups_ * count * line,
            *columns = view + count * line;
      // Calls visit(place in the spectra, place in the room) for each frequency of a plane or view.
      const auto for_slots = [&](Index plane, float* own, auto&& visit) {
        for (Index row = first; row < last; ++row) {
          for (const Index k : frequencies)
            visit((plane * rows + row) * n + k, std::exchange(own, own + pair));
        }
      };
      const auto for_planes = [&](auto&& visit) {
        for (Index p = 0; p < planes_; ++p)
          for_slots(p, planes + p / width * count * line + p % width, visit);
      };
      if constexpr (!Adjoint)
        for_planes([&](Index i, float* own) { own[0] = in[i].real(), own[width] = in[i].imag(); });

      for (Index v = 0; v < views_; ++v) {
        if (thread == 0 && execution.poll) execution.poll();
        for_slots(v, view, [&](Index i, float* own) {
          store(own, splat(Adjoint ? in[i].real() : 0));
          store(own + width, splat(Adjoint ? in[i].imag() : 0));
        });
        for (Index g = 0; g < groups_; ++g) {
          const Box& box = boxes_[v * groups_ + g];
          if (box.empty()) continue;
          const float* ahead = transform_columns(box, &down[first * span + reach_], columns);
          for (Index r = 0; r < count; ++r) {
            float *group = planes + (g * count + r) * line, *seen = view + r * line;
            ahead =
                add_products<Adjoint>(box.reach(), columns + r * span * pair, &across[reach_],
                                      slots, Adjoint ? seen : group, Adjoint ? group : seen, ahead);
          }
        }
        if constexpr (!Adjoint)
          for_slots(v, view, [&](Index i, float* own) {
            out[i] = {lane_sum(load(own)), lane_sum(load(own + width))};
          });
      }
      if constexpr (Adjoint)
        for_planes([&](Index i, float* own) { out[i] = {own[0], own[width]}; });
    });
  }

  /// Transforms the box's columns for several rows of frequencies. Then those at shifts a and -a
  /// become their sum and their difference. Returns the next box's weights.
  [[gnu::flatten]] const float* transform_columns(const Box box, const Complex* wave,
                                                  float* columns) const {
    const float* weight = &weights_[box.first];
    const Index span = 2 * reach_ + 1, reach = box.reach();
    for (Index across = -reach; across <= reach; ++across) {
      V re[rows_at_once] = {}, im[rows_at_once] = {};
      const int bottom = across < box.left || across > box.right ? box.top - 1 : box.bottom;
      for (int down = box.top; down <= bottom; ++down, weight += width) {
        unroll<rows_at_once>([&](int r) {
          re[r] += wave[r * span + down].real() * load(weight);
          im[r] -= wave[r * span + down].imag() * load(weight);
        });
      }
      unroll<2 * rows_at_once>([&](int i) {
        const V value = i % 2 ? im[i / 2] : re[i / 2];
        float* difference = columns + (i / 2 * span + 2 * std::abs(across)) * pair + i % 2 * width;
        if (across <= 0) return store(difference, value);
        store(difference - pair, value + load(difference));
        store(difference, value - load(difference));
      });
    }
    return weight;
  }

  /// out += in * the box's transform, or its conjugate, in each slot. Meanwhile, fetches `ahead`.
  template <bool Conjugate>
  [[gnu::flatten, gnu::noinline]] const float* add_products(Index reach, const float* columns,
                                                            const Complex* wave, Index slots,
                                                            const float* in, float* out,
                                                            const float* ahead) const {
    const Index step = 2 * reach_ + 1;
    for (; slots > 0; slots -= 4, wave += step) {
      for (int k = 0; k < 2; ++k, ahead += width) __builtin_prefetch(ahead, 0, 2);
      // For the even and the odd shifts: real and imaginary parts, times cosines and then sines.
      V even[4] = {load(columns), load(columns + width)}, odd[4] = {};
      const auto add = [&](V(&sums)[4], Index a) {
        unroll<4>([&](int i) {
          sums[i] += (i < 2 ? wave[a].real() : wave[a].imag()) *
                     load(columns + (2 * a - 1) * pair + i * width);
        });
      };
      Index a = 1;
      for (; a < reach; a += 2) add(odd, a), add(even, a + 1);
      if (a == reach) add(odd, a);

      unroll<4>([&](int member) {
        V sums[4];
        unroll<4>([&](int i) { sums[i] = member < 2 ? even[i] + odd[i] : even[i] - odd[i]; });
        const V re = member % 2 ? sums[0] - sums[3] : sums[0] + sums[3];
        const V turned = member % 2 ? sums[1] + sums[2] : sums[1] - sums[2],
                im = Conjugate ? -turned : turned;
        const V a = load(in), b = load(in + width);
        store(out, load(out) + re * a - im * b);
        store(out + width, load(out + width) + re * b + im * a);
        in += pair, out += pair;
      });
    }
    return ahead;
  }

  Index planes_, views_, groups_;
  int reach_ = 0;
  std::vector<Box> boxes_;
  Buffer<float> weights_;
};

}  // namespace

std::unique_ptr<LayeredResponse> make_layered_response(const std::vector<LayerTap>& entries,
                                                       Index planes, Index views) {
  return std::make_unique<LightFieldPsf>(entries, planes, views);
}

}  // namespace sparselens::detail
