#include <cstdlib>

#include "bindings/arrays.hpp"
#include "simd/dispatch.hpp"

PYBIND11_MODULE(_core, module) {
  using namespace reidkit;
  module.doc() = "The compiled core of reidkit. _core.pyi describes it.";
  if (const char* forced = std::getenv("REIDKIT_VECTOR_PATH")) simd::set_path(forced);
  module.def("vector_paths", simd::get_available_paths);
  module.def("vector_path", simd::get_current_path);
  module.def("set_vector_path", simd::set_path);
  bindings::bind_fisher(module);
  bindings::bind_pairwise(module);
  bindings::bind_ranking(module);
}
