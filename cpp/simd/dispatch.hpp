// The run-time choice of instruction set.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "simd/routines.hpp"

namespace reidkit::simd {

// The vector paths that this processor supports, slowest first. The last is the default.
std::vector<std::string> get_available_paths();
std::string get_current_path();
void set_path(const std::string& name);

const Routines& get_routines();

template <class T>
const TypedRoutines<T>& get_typed_routines(const Routines& all = get_routines()) {
  if constexpr (std::is_same_v<T, float>) {
    return all.f32;
  } else {
    return all.f64;
  }
}

}  // namespace reidkit::simd
