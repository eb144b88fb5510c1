#include "bindings/blas.hpp"

#include "bindings/arrays.hpp"
#include "linalg/blas.hpp"

namespace reidkit::bindings {
namespace {

// Loads the routines on the first call, and returns the context manager `serial_blas`.
// The GIL guards the static. Only the imports can release it, so they precede the second check.
py::handle load_blas() {
  static py::handle serial_blas;
  if (serial_blas) return serial_blas;
  py::object manager = py::module_::import("reidkit._utils.threads").attr("serial_blas");
  py::dict capsules;
  for (const char* name : {"scipy.linalg.cython_blas", "scipy.linalg.cython_lapack"}) {
    capsules.attr("update")(py::module_::import(name).attr("__pyx_capi__"));
  }
  if (serial_blas) return serial_blas;
  blas::load([&](const std::string& name) {
    const py::capsule capsule = capsules[name.c_str()];
    if (std::string(capsule.name()).find("int64") != std::string::npos) {  // the C signature
      throw py::import_error("reidkit requires a SciPy build with 32-bit BLAS integers");
    }
    return capsule.get_pointer();
  });
  return serial_blas = manager.release();
}

}  // namespace

void run_with_blas(Size thread_count, const std::function<void(Executor&)>& work) {
  const py::handle serial_blas = load_blas();
  const py::object exit = serial_blas.attr("__exit__");
  serial_blas.attr("__enter__")();
  try {
    run_without_gil(thread_count, work);
  } catch (const std::exception&) {
    exit();
    throw;
  }
  exit();
}

}  // namespace reidkit::bindings
