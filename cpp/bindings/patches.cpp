#include "convert.hpp"

namespace sparselens::bindings {
namespace {

void require_image(const PatchGrid& grid, const py::array& image) {
  if (image.size() != grid.shape()[0] * grid.shape()[1] * grid.shape()[2]) {
    throw std::invalid_argument("the image does not have the grid's shape");
  }
}

template <class T> void bind_methods(py::class_<PatchGrid>& grid) {
  grid.def(
      "extract",
      [](const PatchGrid& self, const Array<T>& image, Index first, Index n, int n_threads) {
        require_image(self, image);
        Array<T> patches({n, self.features()});
        interruptibly(n_threads, [&, out = patches.mutable_data()](const Execution& execution) {
          self.extract(image.data(), first, n, out, execution);
        });
        return patches;
      },
      "image"_a.noconvert(), "first"_a, "n"_a, "n_threads"_a);
  grid.def(
      "accumulate",
      [](const PatchGrid& self, const Array<T>& patches, Index first, Array<T>& sums,
         int n_threads) {
        require_image(self, sums);
        interruptibly(n_threads, [&, rows = view(patches),
                                  out = sums.mutable_data()](const Execution& execution) {
          self.accumulate(rows, first, out, execution);
        });
      },
      "patches"_a.noconvert(), "first"_a, "sums"_a.noconvert(), "n_threads"_a);
  grid.def(
      "average",
      [](const PatchGrid& self, Array<T>& sums) {
        require_image(self, sums);
        self.average(sums.mutable_data());
      },
      "sums"_a.noconvert());
}

}  // namespace

void bind_patches(py::module_& module) {
  using Shape = PatchGrid::Shape;
  py::class_<PatchGrid> grid(module, "PatchGrid");
  grid.def(py::init<Shape, Shape, Shape>()).def_property_readonly("count", &PatchGrid::count);
  bind_methods<float>(grid);
  bind_methods<double>(grid);
}

}  // namespace sparselens::bindings
