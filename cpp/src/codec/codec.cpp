#include "codec/canvas.hpp"
#include "kernels.hpp"

namespace sparselens::detail {
namespace {

Classes prepare_classes(const BlockClasses& given, int side) {
  const Index count = given.count, known = border_size(side), area = side * side;
  const Index n_atoms = given.atoms.rows / std::max<Index>(count, 1);
  if (!std::has_single_bit(std::size_t(count)) || count > most_classes || n_atoms < 1 ||
      n_atoms > most_atoms || given.atoms.cols != area || given.predictors.cols != area ||
      given.predictors.rows != count * known) {
    refuse("the shapes of the codec's classes do not agree");
  }
  Matrix<float> predictions(known, count * n_atoms);
  for (Index kind = 0; kind < count; ++kind) {
    PackedMatrix<float>::transposed({given.atoms.row(kind * n_atoms), n_atoms, area})
        .multiply(given.predictors.row(kind * known), area, known,
                  predictions.row(0) + kind * n_atoms, predictions.cols);
  }
  return {int(count),
          int(n_atoms),
          side,
          Matrix<float>(given.predictors),
          Matrix<float>(given.atoms),
          PackedMatrix<float>::transposed({given.atoms.data, count * n_atoms, area}),
          PackedMatrix<float>(predictions.view())};
}

class BlockCodec final : public Codec {
 public:
  explicit BlockCodec(const CodecModel& model) : odds_(Syntax<BitMeter>::contexts) {
    for (int size = 0; size < block_sizes; ++size) {
      classes_[size] = prepare_classes(model.sizes[size], least_side << size);
    }
    const Index given = model.odds.rows * model.odds.cols;
    if (given != 0 && given != std::ssize(odds_)) refuse("the codec needs ", odds_.size(), " odds");
    for (Index i = 0; i < given; ++i) odds_[i] = {model.odds.data[i], model.odds.data[i]};
  }

  std::unique_ptr<PlaneEncoder> encoder(MatrixView<float> plane) const override {
    require_finite("plane", plane);
    return make_plane_encoder(classes_, odds_, plane);
  }

  Matrix<float> decode(MatrixView<std::uint8_t> stream, Index height, Index width,
                       float step) const override {
    require_positive("height", height);
    require_positive("width", width);
    Canvas canvas(height, width);
    BitReader reader(odds_, stream);
    canvas.for_each_root([&](Place root) { read(root, Syntax(reader), step, canvas); });
    return canvas.plane();
  }

 private:
  void read(Place at, Syntax<BitReader> syntax, float step, Canvas& canvas) const {
    if (!canvas.holds(at)) return;
    const Neighbours around = canvas.neighbours(at);
    if (at.size > 0 && syntax.split(at.size, around, false)) {
      for (int k = 0; k < 4; ++k) read(at.quarter(k), syntax, step, canvas);
      return;
    }
    const Classes& classes = classes_[at.size];
    BlockCodes block{at.size, 0, 0, {}};
    syntax.block(block, around, classes.count, classes.n_atoms);
    canvas.paint(at, classes, block, step);
  }

  ClassesBySize classes_;
  std::vector<Odds> odds_;
};

}  // namespace

std::unique_ptr<Codec> make_codec(const CodecModel& model) {
  return std::make_unique<BlockCodec>(model);
}

}  // namespace sparselens::detail
