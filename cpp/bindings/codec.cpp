#include "convert.hpp"

namespace sparselens::bindings {

void bind_codec(py::module_& module) {
  py::class_<PlaneEncoder>(module, "PlaneEncoder")
      .def("encode",
           [](PlaneEncoder& self, float step, float worth, bool search) {
             return release(
                 interruptibly(1, [&](auto&) { return self.encode(step, worth, search); }));
           })
      .def("counts", [](const PlaneEncoder& self) { return release(Matrix(self.counts())); });

  using Four = const std::array<Array<float>, 4>&;
  py::class_<Codec>(module, "Codec")
      .def(py::init([](Four predictors, Four atoms, const Array<std::uint16_t>& odds) {
        CodecModel model{{}, view(odds)};
        for (int size = 0; size < 4; ++size) {
          model.sizes[size] = {atoms[size].shape(0), view(predictors[size]), view(atoms[size])};
        }
        return make_codec(model);
      }))
      .def(
          "encoder",
          [](const Codec& self, const Array<float>& plane) { return self.encoder(view(plane)); },
          "plane"_a.noconvert(), py::keep_alive<0, 1>(), py::keep_alive<0, 2>())
      .def("decode", [](const Codec& self, const Array<std::uint8_t>& stream, Index height,
                        Index width, float step) {
        return release(interruptibly(1, [&, bytes = view(stream)](auto&) {
          return self.decode(bytes, height, width, step);
        }));
      });
}

}  // namespace sparselens::bindings
