// Access to SciPy's BLAS and LAPACK for the bindings that need them.
#pragma once

#include <functional>

#include "parallel.hpp"

namespace reidkit::bindings {

// Calls `run_without_gil` with BLAS loaded and limited to one thread. The first call imports SciPy.
void run_with_blas(Size thread_count, const std::function<void(Executor&)>& work);

}  // namespace reidkit::bindings
