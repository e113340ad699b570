#include "convert.hpp"

PYBIND11_MODULE(_native, module) {
  using namespace sparselens;
  module.def("default_threads", default_threads);
  module.def("set_default_threads", set_default_threads);
  module.def("instruction_set", instruction_set);
  module.def("available_instruction_sets", available_instruction_sets);
  bindings::bind_coding(module);
  bindings::bind_learning(module);
  bindings::bind_convolution(module);
  bindings::bind_imaging(module);
  bindings::bind_codec(module);
}
