// The convolutional lasso that every solver shares: its operator, its residual and its gap.
//
// The maps' grid always wraps around. Masked boundaries are a larger grid, whose first rows and
// columns are not observed. Planes extend past the grid by a filter, so windows are contiguous.
#pragma once
#include "detail/checks.hpp"
#include "detail/parallel.hpp"
#include "detail/product.hpp"
#include "sparselens/convolution.hpp"

namespace sparselens::detail {

struct Certificate {
  double objective = 0, gap = 0;
  double excess = 0;  ///< Of the largest correlation over alpha, as a share of alpha.
};

template <class T> class ConvProblem {
 public:
  /// Lines of filters are padded to a multiple of this, and planes by as much.
  static constexpr Index run = 8, places_at_once = 48;

  ConvProblem(const ConvImage<T>& image, MatrixView<T> filters, Index filter_height,
              const ConvOptions& options) {
    channels = image.channels;
    require_positive("channels", channels);
    require_positive("filter_height", filter_height);
    if (filters.rows < 1 || filters.cols < 1 || filters.cols % (filter_height * channels) ||
        image.values.cols % channels) {
      refuse("the filters' shape ", shape_of(filters), " or the image's ", shape_of(image.values),
             " is not whole lines of ", channels, " channels");
    }
    count = filters.rows;
    height = filter_height;
    line = filters.cols / height;
    const Index width = line / channels, image_width = image.values.cols / channels;
    if (height > image.values.rows || width > image_width) {
      refuse("the filters have shape (", height, ", ", width, "), larger than the image's (",
             image.values.rows, ", ", image_width, ")");
    }
    if (image.mask.data && shape_of(image.mask) != shape_of(image.values)) {
      refuse("mask has shape ", shape_of(image.mask), " but image has ", shape_of(image.values));
    }
    if (!(options.alpha > 0) || std::isinf(options.alpha)) {
      refuse("alpha must be positive; got ", options.alpha);
    }
    require_finite("filters", filters);
    alpha = T(options.alpha);
    periodic = options.periodic;
    top_ = periodic ? 0 : height - 1;
    left_ = periodic ? 0 : line - channels;
    rows = image.values.rows + top_;
    cols = image_width + left_ / channels;
    stride = cols * channels + line + run;
    target = weights = residual = Buffer<T>((rows + height - 1) * stride, T{0});
    for (Index i = 0; i < image.values.rows; ++i) {
      const Index start = (top_ + i) * stride + left_;
      for (Index j = 0; j < image.values.cols; ++j) {
        const bool seen = !image.mask.data || image.mask.row(i)[j];
        weights[start + j] = seen;
        target[start + j] = seen ? image.values.row(i)[j] : T{0};
      }
      finite_peak("image", i, &target[start], image.values.cols);
    }
    analysis_ = PackedMatrix<T>::transposed(filters);
    synthesis_ = PackedMatrix<T>(filters);
    padded_line = round_up(line, run);
    taps.assign(count * height * padded_line, T{0});
    for (Index y = 0; y < count * height; ++y)
      std::copy_n(filters.data + y * line, line, &taps[y * padded_line]);
  }

  Index padded_count() const { return round_up(count, lanes<T>); }
  const T* filter(Index k) const { return &taps[k * height * padded_line]; }

  /// Calls use(place, correlations) for these places of a row. The plane must be mirrored.
  template <class Use>
  void correlate(const Buffer<T>& plane, Index i, Index first, Index last, Buffer<T>& room,
                 Use&& use) const {
    const Index area = height * line, n = padded_count();
    room.resize(places_at_once * (area + n) + run);
    T *scores = room.data(), *windows = scores + places_at_once * n;
    for (; first < last; first += places_at_once) {
      const Index places = std::min(places_at_once, last - first);
      for (Index j = 0; j < places; ++j) {
        for (Index y = 0; y < height; ++y) {
          const T* from = &plane[(i + y) * stride + (first + j) * channels];
          for (Index x = 0; x < line; x += run)
            std::memcpy(windows + j * area + y * line + x, from + x, run * sizeof(T));
        }
        std::fill(scores + j * n + count, scores + (j + 1) * n, T{0});
      }
      analysis_.multiply(windows, area, places, scores, n);
      for (Index j = 0; j < places; ++j) use(first + j, scores + j * n);
    }
  }

  /// The same for every place: use(row, place, correlations).
  template <class Use>
  void correlate(Buffer<T>& plane, const Execution& execution, Use&& use) const {
    mirror(plane);
    parallel_for(rows, 4, execution, [&](Index first, Index last, int) {
      Buffer<T> room;
      for (Index i = first; i < last; ++i)
        correlate(plane, i, 0, cols, room, [&](Index j, T* scores) { use(i, j, scores); });
    });
  }

  /// The image of dense maps, which are (rows, cols, count).
  void synthesise(const Buffer<T>& maps, Buffer<T>& plane, const Execution& execution) const {
    plane.assign(target.size(), T{0});
    const Index area = height * line, band = std::max<Index>(height, 8);
    // Bands that are not neighbours write to different rows.
    for (Index parity = 0; parity < 2; ++parity) {
      parallel_for(ceil_div(rows, 2 * band), 1, execution, [&](Index pair, Index, int) {
        Buffer<T> windows(places_at_once * area);
        const Index top = (2 * pair + parity) * band;
        for (Index i = top; i < std::min(top + band, rows); ++i) {
          for (Index first = 0; first < cols; first += places_at_once) {
            const Index places = std::min(places_at_once, cols - first);
            synthesis_.multiply(&maps[(i * cols + first) * count], count, places, windows.data(),
                                area);
            for (Index x = 0; x < area; ++x) {
              T* out = &plane[(i + x / line) * stride + first * channels + x % line];
              for (Index j = 0; j < places; ++j) out[j * channels] += windows[j * area + x];
            }
          }
        }
      });
    }
    fold(plane);
  }

  /// Adds what lies past the grid to its start, and clears it.
  void fold(Buffer<T>& plane) const {
    for_overhang(
        [&](Index past, Index start) { plane[start] += std::exchange(plane[past], T{0}); });
  }

  /// Repeats the grid's start past its end.
  void mirror(Buffer<T>& plane) const {
    for_overhang([&](Index past, Index start) { plane[past] = plane[start]; });
  }

  void set_residual(const Buffer<T>& approximation) {
    for (std::size_t i = 0; i < target.size(); ++i)
      residual[i] = weights[i] * (target[i] - approximation[i]);
  }

  /// The residual, scaled until no correlation exceeds alpha, is a point of the dual problem.
  Certificate certify(double size_of_maps, double largest_correlation) const {
    double energy = 0;
    for (Index i = 0; i < rows; ++i)
      energy += dot(&residual[i * stride], &residual[i * stride], cols * channels);
    const double along = dot(residual.data(), target.data(), std::ssize(target));
    const double scale = std::min(1.0, alpha / largest_correlation);
    const double objective = energy / 2 + alpha * size_of_maps;
    const double dual = scale * along - scale * scale * energy / 2;
    return {objective, std::max(0.0, objective - dual), largest_correlation / alpha - 1};
  }

  Matrix<T> cut(const Buffer<T>& plane) const {
    Matrix<T> image(rows - top_, cols * channels - left_);
    for (Index i = 0; i < image.rows; ++i)
      std::copy_n(&plane[(top_ + i) * stride + left_], image.cols, image.row(i));
    return image;
  }

  Index rows, cols, channels, stride;      ///< Of the maps' grid, and of planes.
  Index count, height, line, padded_line;  ///< Of the filters.
  T alpha;
  bool periodic;
  Buffer<T> target, weights, residual, taps;

 private:
  template <class Visit> void for_overhang(Visit&& visit) const {
    const Index length = cols * channels;
    for (Index i = 0; i < rows + height - 1; ++i) {
      for (Index j = i < rows ? length : 0; j < length + line - channels; ++j)
        visit(i * stride + j, i % rows * stride + j % length);
    }
  }

  Index top_, left_;
  PackedMatrix<T> analysis_, synthesis_;
};

inline bool is_settled(const Certificate& certificate, const ConvOptions& options) {
  return certificate.gap <= options.tol * certificate.objective;
}

template <class T> struct DenseSolution {
  Buffer<T> maps;
  Index iterations = 0;
};

template <class T>
DenseSolution<T> solve_densely(ConvProblem<T>&, const ConvOptions&, const Execution&);

}  // namespace sparselens::detail
