// Anchored regression (Timofte, De Smet and Van Gool, 2014): each row is mapped by the linear
// regressors of the anchors nearest to it.
#include "detail/checks.hpp"
#include "detail/parallel.hpp"
#include "detail/product.hpp"
#include "kernels.hpp"

namespace sparselens::detail {
namespace {

constexpr Index rows_at_once = 12, rows_per_task = 768, most_anchors = 16;
constexpr int width = lanes<float>;

class Anchored final : public AnchoredMap {
 public:
  explicit Anchored(const AnchoredWeights& w)
      : features_(w.projection.cols + 1),
        count_(w.anchors.rows),
        terms_(round_up(w.regressors.cols, width)),
        symmetric_(w.symmetric) {
    if (count_ < 1 || w.anchors.cols >= features_ || w.regressors.rows != count_ * features_ ||
        w.synthesis.rows != features_ + w.regressors.cols) {
      refuse("the shapes of the anchored map's weights do not agree");
    }
    projection_ = PackedMatrix<float>(w.projection);
    anchors_ = PackedMatrix<float>::transposed(w.anchors);
    synthesis_ = PackedMatrix<float>(w.synthesis);
    regressors_.assign(w.regressors.rows * terms_, 0.0f);
    for (Index i = 0; i < w.regressors.rows; ++i) {
      std::copy_n(w.regressors.row(i), w.regressors.cols, &regressors_[i * terms_]);
    }
  }

  Matrix<float> apply(MatrixView<float> rows, Index n_anchors,
                      const Execution& execution) const override {
    Matrix<float> out(rows.rows, synthesis_.cols());
    for_tiles(rows, n_anchors, execution,
              [&](Index first, Index count, float* features, const std::int32_t* found) {
                for (Index i = 0; i < count; ++i)
                  regress(features + i * stride(), found + i * n_anchors, n_anchors);
                synthesis_.multiply(features, stride(), count, out.row(first), out.cols);
              });
    return out;
  }

  AnchoredRows nearest(MatrixView<float> rows, Index n_anchors,
                       const Execution& execution) const override {
    AnchoredRows out{{rows.rows, features_}, {rows.rows, std::max<Index>(n_anchors, 0)}};
    for_tiles(rows, n_anchors, execution,
              [&](Index first, Index count, float* features, const std::int32_t* found) {
                for (Index i = 0; i < count; ++i)
                  std::copy_n(features + i * stride(), features_, out.features.row(first + i));
                std::copy_n(found, count * n_anchors, out.anchors.row(first));
              });
    return out;
  }

 private:
  /// A row of features is followed by its terms.
  Index stride() const { return round_up(features_ + terms_, width); }

  template <class Use>
  void for_tiles(MatrixView<float> rows, Index n_anchors, const Execution& execution,
                 Use&& use) const {
    if (rows.cols != projection_.rows()) {
      refuse("the rows have shape ", shape_of(rows), " but the map takes ", projection_.rows(),
             " values");
    }
    if (n_anchors < 1 || n_anchors > std::min(count_, most_anchors)) {
      refuse("n_anchors must be from 1 to ", std::min(count_, most_anchors), "; got ", n_anchors);
    }
    const Index padded = round_up(count_, width);
    parallel_for(rows.rows, rows_per_task, resolved(execution), [&](Index first, Index last, int) {
      Buffer<float> features(rows_at_once * stride()), scores(rows_at_once * padded, 0.0f);
      std::int32_t found[rows_at_once * most_anchors];
      for (; first < last; first += rows_at_once) {
        const Index count = std::min(rows_at_once, last - first);
        projection_.multiply(rows.row(first), rows.cols, count, features.data(), stride());
        anchors_.multiply(features.data(), stride(), count, scores.data(), padded);
        for (Index i = 0; i < count; ++i) features[i * stride() + features_ - 1] = 1;
        // Each search waits for the one before it in its row, so the rows take turns.
        for (Index k = 0; k < n_anchors; ++k) {
          for (Index i = 0; i < count; ++i)
            find_next(&scores[i * padded], found + i * n_anchors, k);
        }
        use(first, count, features.data(), found);
      }
    });
  }

  /// If no more anchors lean toward the row, the last one found repeats.
  void find_next(float* scores, std::int32_t* found, Index k) const {
    const std::int32_t kept = symmetric_ ? std::numeric_limits<std::int32_t>::max() : -1;
    ArgMax<float> best(count_);
    for (Index j = 0; j < count_; j += width)
      best.offer(Vec<float>(IntVec<float>(load(scores + j)) & kept), j);
    const Index place = best.position();
    found[k] = place >= 0 && place < count_ ? std::int32_t(place) : k ? found[k - 1] : 0;
    scores[found[k]] = 0;
  }

  [[gnu::flatten]] void regress(float* features, const std::int32_t* found, Index n_anchors) const {
    const Index terms = terms_, size = features_ * terms;
    for_each_run<float, 2>(terms, [&](Index start, auto vectors) {
      Vec<float> total[vectors()] = {};
      // Several anchors share each feature's load, and their sums do not wait for each other.
      for (Index first = 0; first < n_anchors; first += 4) {
        with_constant<4>(n_anchors - first, [&](auto count) {
          const float* own[count()];
          unroll<count()>([&](int k) { own[k] = &regressors_[found[first + k] * size + start]; });
          Vec<float> sums[count() * vectors()] = {};
          for (Index f = 0; f < features_; ++f) {
            unroll<count() * vectors()>([&](int i) {
              sums[i] += features[f] * load(own[i / vectors()] + f * terms + i % vectors() * width);
            });
          }
          unroll<count() * vectors()>([&](int i) { total[i % vectors()] += sums[i]; });
        });
      }
      unroll<vectors()>([&](int v) {
        store(features + features_ + start + v * width, total[v] / float(n_anchors));
      });
    });
  }

  Index features_, count_, terms_;
  bool symmetric_;
  PackedMatrix<float> projection_, anchors_, synthesis_;
  Buffer<float> regressors_;
};

}  // namespace

std::unique_ptr<AnchoredMap> make_anchored_map(const AnchoredWeights& weights) {
  return std::make_unique<Anchored>(weights);
}

}  // namespace sparselens::detail
