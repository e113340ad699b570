#include "convert.hpp"

namespace sparselens::bindings {
namespace {

using Floats = Array<float>;

/// Measurements are (rows, columns, directions).
LensletGrid grid_of(const Floats& measurements) {
  return {view(measurements), measurements.shape(0), measurements.shape(1)};
}

void require_shape(const Floats& plane, Index height, Index width) {
  if (plane.ndim() != 2 || plane.shape(0) != height || plane.shape(1) != width) {
    throw std::invalid_argument("a picture does not have the shape of the others");
  }
}

/// A run with the shape that its planes must have.
struct ShapedRun {
  std::unique_ptr<PriorRun> run;
  Index height, width;
};

void bind_wiener_step(py::module_& module) {
  py::class_<LensletInverse>(module, "LensletInverse")
      .def(py::init([](const Floats& projection, const Floats& analysis, const Floats& coupling,
                       std::array<Index, 9> ranks, const Floats& filters, const Floats& synthesis,
                       const Floats& errors) {
        return make_lenslet_inverse({view(projection), view(analysis), view(coupling), ranks,
                                     filters.shape(0), view(filters), view(synthesis),
                                     view(errors)});
      }))
      .def("measure",
           [](const LensletInverse& self, const Floats& sensor, float gain, int n_threads) {
             return release(
                 interruptibly(n_threads, [&, y = view(sensor)](const Execution& execution) {
                   return self.measure(y, gain, execution);
                 }));
           })
      .def("residual",
           [](const LensletInverse& self, const Floats& measurements, const Floats& estimate,
              int n_threads) {
             return release(interruptibly(
                 n_threads,
                 [&, grid = grid_of(measurements), x = view(estimate)](const Execution& execution) {
                   return self.residual(grid, x, execution);
                 }));
           })
      .def(
          "correct",
          [](const LensletInverse& self, const Floats& residual, Floats& estimate,
             Floats& correction, int n_threads) {
            const LensletGrid grid = grid_of(residual);
            for (const auto& plane : {estimate, correction}) {
              require_shape(plane, grid.rows * self.block_size(), grid.cols * self.block_size());
            }
            interruptibly(n_threads, [&, x = estimate.mutable_data(),
                                      dx = correction.mutable_data()](const Execution& execution) {
              self.correct(grid, x, dx, execution);
            });
          },
          "residual"_a, "estimate"_a.noconvert(), "correction"_a.noconvert(), "n_threads"_a)
      .def("expected_error", [](const LensletInverse& self, Index rows, Index cols, int n_threads) {
        Floats error({rows * self.block_size(), cols * self.block_size()});
        interruptibly(n_threads, [&, out = error.mutable_data()](const Execution& execution) {
          self.expected_error(rows, cols, out, execution);
        });
        return error;
      });
}

void bind_prior_network(py::module_& module) {
  py::class_<ShapedRun>(module, "PriorRun")
      .def(
          "improve",
          [](ShapedRun& self, Floats& estimate, const Floats& correction, const Floats& hint,
             int n_threads) {
            for (const auto& plane : {estimate, correction, hint})
              require_shape(plane, self.height, self.width);
            interruptibly(n_threads, [&, x = estimate.mutable_data()](const Execution& execution) {
              self.run->improve(x, correction.data(), hint.data(), execution);
            });
          },
          "estimate"_a.noconvert(), "correction"_a, "hint"_a, "n_threads"_a);

  py::class_<SparsePrior>(module, "SparsePrior")
      .def(py::init([](const Floats& embedding, const Floats& analysis, const Floats& thresholds,
                       const Floats& synthesis, const Floats& readout) {
        return make_sparse_prior({thresholds.shape(0), thresholds.shape(1), thresholds.shape(2),
                                  view(embedding), view(analysis), view(thresholds),
                                  view(synthesis), view(readout)});
      }))
      .def_property_readonly("stages", &SparsePrior::stages)
      .def(
          "start",
          [](const SparsePrior& self, Index head, Index height, Index width) {
            return ShapedRun{self.start(head, height, width), height, width};
          },
          py::keep_alive<0, 1>());
}

/// A response with the number of its planes and views.
struct CountedResponse {
  std::unique_ptr<LayeredResponse> response;
  std::array<Index, 2> counts;
};

void bind_light_field_psf(py::module_& module) {
  using Shifts = Array<std::int16_t>;
  using Numbers = Array<std::int32_t>;
  using Spectra = Array<std::complex<float>>;
  py::class_<CountedResponse>(module, "LayeredResponse")
      .def(py::init([](const Numbers& plane, const Numbers& seen_by, const Shifts& down,
                       const Shifts& across, const Floats& weight, Index planes, Index views) {
        std::vector<LayerTap> taps(weight.size());
        for (Index i = 0; i < weight.size(); ++i)
          taps[i] = {plane.at(i), seen_by.at(i), down.at(i), across.at(i), weight.at(i)};
        return CountedResponse{make_layered_response(taps, planes, views), {planes, views}};
      }))
      .def("apply", [](const CountedResponse& self, const Spectra& in, Index rows, bool adjoint,
                       int n_threads) {
        if (in.shape(0) != self.counts[adjoint] || in.shape(1) != rows / 2 + 1) {
          throw std::invalid_argument("the spectra do not have the response's shape");
        }
        Spectra out({self.counts[!adjoint], in.shape(1), in.shape(2)});
        interruptibly(n_threads,
                      [&, to = out.mutable_data(),
                       shape = SpectrumShape{rows, in.shape(2)}](const Execution& execution) {
                        adjoint ? self.response->adjoint(in.data(), shape, to, execution)
                                : self.response->forward(in.data(), shape, to, execution);
                      });
        return out;
      });
}

void bind_anchored_regression(py::module_& module) {
  py::class_<AnchoredMap>(module, "AnchoredMap")
      .def(py::init([](const Floats& projection, const Floats& anchors, const Floats& regressors,
                       const Floats& synthesis, bool symmetric) {
        return make_anchored_map(
            {view(projection), view(anchors), view(regressors), view(synthesis), symmetric});
      }))
      .def("apply",
           [](const AnchoredMap& self, const Floats& rows, Index n_anchors, int n_threads) {
             return release(interruptibly(n_threads, [&, x = view(rows)](const Execution& e) {
               return self.apply(x, n_anchors, e);
             }));
           })
      .def("nearest",
           [](const AnchoredMap& self, const Floats& rows, Index n_anchors, int n_threads) {
             auto found = interruptibly(n_threads, [&, x = view(rows)](const Execution& e) {
               return self.nearest(x, n_anchors, e);
             });
             return py::make_tuple(release(std::move(found.features)),
                                   release(std::move(found.anchors)));
           });
}

void require_image(const PatchGrid& grid, const py::array& image) {
  if (image.size() != grid.shape()[0] * grid.shape()[1] * grid.shape()[2]) {
    throw std::invalid_argument("the image does not have the grid's shape");
  }
}

template <class T> void bind_grid_methods(py::class_<PatchGrid>& grid) {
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

void bind_patches(py::module_& module) {
  using Shape = PatchGrid::Shape;
  py::class_<PatchGrid> grid(module, "PatchGrid");
  grid.def(py::init<Shape, Shape, Shape>()).def_property_readonly("count", &PatchGrid::count);
  bind_grid_methods<float>(grid);
  bind_grid_methods<double>(grid);
}

}  // namespace

void bind_imaging(py::module_& module) {
  bind_patches(module);
  bind_wiener_step(module);
  bind_prior_network(module);
  bind_light_field_psf(module);
  bind_anchored_regression(module);
}

}  // namespace sparselens::bindings
