// Chooses blocks, classes and codes by their squared error plus the worth of their bits.
#include <numeric>

#include "codec/canvas.hpp"

namespace sparselens::detail {
namespace {

/// How many classes, of those that look best, are coded in earnest.
constexpr int finalists = 4;

class Encoder final : public PlaneEncoder {
 public:
  Encoder(const ClassesBySize& classes, const std::vector<Odds>& odds, MatrixView<float> plane)
      : classes_(classes), first_odds_(odds), plane_(plane), canvas_(plane.rows, plane.cols) {}

  std::vector<std::uint8_t> encode(float step, float worth, bool search) override {
    if (!(step > 0) || !(worth >= 0)) refuse("step must be positive; got ", step);
    step_ = step;
    worth_ = worth;
    odds_ = first_odds_;
    counts_ = {std::ssize(odds_), 2};
    BitWriter writer(odds_, counts_);
    canvas_.for_each_root([&](Place root) {
      if (search || !searched_) choose(root);
      write(root, writer);
    });
    searched_ = true;
    return writer.finish();
  }

  const Matrix<std::int64_t>& counts() const override { return counts_; }

 private:
  /// Paints the best way to code this place, and returns its cost.
  float choose(Place at) {
    if (!canvas_.holds(at)) return 0;
    const Neighbours around = canvas_.neighbours(at);
    BlockCodes whole;
    const float cost = best_block(at, around, whole) + split_cost(at, around, false);
    if (at.size > 0 && cost > least_cost(at)) {
      float parts = split_cost(at, around, true);
      for (int k = 0; k < 4 && parts < cost; ++k) parts += choose(at.quarter(k));
      if (parts < cost) return parts;
    }
    canvas_.paint(at, classes_[at.size], whole, step_);
    return cost;
  }

  /// Four blocks seldom beat one that costs less than this.
  float least_cost(Place at) const { return worth_ * (24 + float(at.side() * at.side()) / 32); }

  void write(Place at, BitWriter& writer) {
    if (!canvas_.holds(at)) return;
    const auto [size, kind] = canvas_.painted(at);
    const Neighbours around = canvas_.neighbours(at);
    Syntax syntax(writer);
    if (at.size > 0 && syntax.split(at.size, around, size < at.size)) {
      for (int k = 0; k < 4; ++k) write(at.quarter(k), writer);
      return;
    }
    const Classes& classes = classes_[at.size];
    const Index area = at.side() * at.side(), known = border_size(at.side());
    read_block(at);
    add_rows(
        samples_, area, known, [&](Index k) { return -border_[k]; },
        [&](Index k) { return classes.predictors.row(kind * known + k); });
    multiply_rows({classes.atoms.row(kind * classes.n_atoms), classes.n_atoms, area}, samples_,
                  codes_.data());
    BlockCodes block{at.size, kind, 0, {}};
    quantise(codes_.data(), around, block);
    syntax.block(block, around, classes.count, classes.n_atoms);
    canvas_.paint(at, classes, block, step_);
  }

  float split_cost(Place at, Neighbours around, bool divided) const {
    BitMeter meter{odds_};
    if (at.size > 0) Syntax(meter).split(at.size, around, divided);
    return worth_ * meter.bits;
  }

  /// The block and its border, less the border's mean, in steps. Past the edge, samples repeat.
  void read_block(Place at) {
    const Index n = at.side();
    const float mean = canvas_.border(at, border_);
    for (Index k = 0; k < border_size(n); ++k) border_[k] /= step_;
    for (Index y = 0; y < n; ++y) {
      const float* row = plane_.row(std::min(at.top + y, plane_.rows - 1));
      for (Index x = 0; x < n; ++x) {
        samples_[y * n + x] = (row[std::min(at.left + x, plane_.cols - 1)] - mean) / step_;
      }
    }
  }

  float best_block(Place at, Neighbours around, BlockCodes& best) {
    const Classes& classes = classes_[at.size];
    const Index area = at.side() * at.side(), n = classes.n_atoms;
    read_block(at);
    classes.correlations.multiply(samples_, area, 1, codes_.data(), 0);
    classes.predictions.multiply(border_, 0, 1, predicted_.data(), 0);
    // Predictors lie in the span of their atoms, so what the atoms miss does not depend on them.
    const float energy = vector_dot(samples_, samples_, area);
    std::array<float, most_classes> missed, guesses;
    for (int kind = 0; kind < classes.count; ++kind) {
      float* codes = &codes_[kind * n];
      missed[kind] = n < area ? std::max(0.0f, energy - vector_dot(codes, codes, n)) : 0;
      add_scaled(codes, -1.0f, &predicted_[kind * n], n);
      guesses[kind] = missed[kind] + rough_cost(codes, n);
    }
    std::array<int, most_classes> order;
    const int tried = std::min(finalists, classes.count);
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + tried, order.begin() + classes.count,
                      [&](int a, int b) { return guesses[a] < guesses[b]; });
    float least = infinity<float>;
    BlockCodes block;
    for (int k = 0; k < tried; ++k) {
      block.size = at.size;
      block.kind = order[k];
      const float cost = missed[order[k]] + quantise(&codes_[order[k] * n], around, block);
      if (k == 0 || cost < least) least = cost, best = block;
    }
    return least;
  }

  /// Each code is dropped, or else costs more bits the larger and the later it is.
  float rough_cost(const float* codes, Index n) const {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < int(n); ++i) {
      const float size = std::abs(codes[i]);
      const float bits = 2.5f + 2.4f * std::sqrt(size) + 0.25f * std::sqrt(float(i));
      sum += std::min(size * size, 0.06f + worth_ * bits);
    }
    return sum;
  }

  /// Rounds each code down where the bits saved are worth it, then finds the best last code.
  float quantise(const float* codes, Neighbours around, BlockCodes& block) const {
    const Classes& classes = classes_[block.size];
    block.used = classes.n_atoms;
    while (block.used > 0 && std::abs(codes[block.used - 1]) < 0.58f) --block.used;
    double gains[most_atoms], as_last[most_atoms];
    for (int i = block.used - 1; i >= 0; --i) {
      const float size = std::min(std::abs(codes[i]), 1e8f);
      const int near = Syntax<BitMeter>::context(block, i), nearest = int(size + 0.5f);
      const int least = i == block.used - 1 ? 1 : 0;
      gains[i] = -infinity<float>;
      for (int level = nearest; level >= std::max(least, nearest - 1); --level) {
        BitMeter meter{odds_};
        Syntax(meter).level(block, i, near, level);
        const double gain = level * (2.0 * size - level) - worth_ * meter.bits;
        if (gain <= gains[i] || (level < nearest && size > float(nearest))) continue;
        gains[i] = gain;
        block.levels[i] = codes[i] < 0 ? -level : level;
      }
      // A last code is known not to be zero, but makes the ones before it dearer.
      as_last[i] = gains[i] + (least ? 0 : worth_);
    }

    const int longest = block.used;
    // Fine steps make large codes, beside which float would lose the small ones.
    double before = 0, most = -infinity<double>;
    int best = 0;
    for (int used = 0; used <= longest; before += used ? gains[used - 1] : 0, ++used) {
      if (used > 0 && block.levels[used - 1] == 0) continue;
      const double gain = used ? before + as_last[used - 1] : 0;
      if (gain <= most) continue;
      BitMeter meter{odds_};
      block.used = used;
      Syntax(meter).head(block, around, classes.count);
      if (gain - worth_ * meter.bits > most) most = gain - worth_ * meter.bits, best = used;
    }
    block.used = best;
    return float(dot(codes, codes, classes.n_atoms) - most);
  }

  const ClassesBySize& classes_;
  const std::vector<Odds>& first_odds_;
  MatrixView<float> plane_;
  Canvas canvas_;
  std::vector<Odds> odds_;
  Matrix<std::int64_t> counts_;
  float step_ = 0, worth_ = 0;
  bool searched_ = false;
  float border_[border_size(most_side)], samples_[most_side * most_side];
  Buffer<float> codes_ = Buffer<float>(most_classes * most_atoms), predicted_ = codes_;
};

}  // namespace

std::unique_ptr<PlaneEncoder> make_plane_encoder(const ClassesBySize& classes,
                                                 const std::vector<Odds>& odds,
                                                 MatrixView<float> plane) {
  return std::make_unique<Encoder>(classes, odds, plane);
}

}  // namespace sparselens::detail
