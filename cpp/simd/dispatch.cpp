#include "simd/dispatch.hpp"

#include <atomic>
#include <stdexcept>

namespace reidkit::simd {

extern const Routines baseline_routines, avx2_routines, avx512_routines, avx512_vnni_routines;

namespace {

struct Path {
  const char* name;
  const Routines* routines;
};

std::vector<Path> detect_paths() {
  std::vector<Path> paths{{"baseline", &baseline_routines}};
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return paths;
  paths.push_back({"avx2", &avx2_routines});
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl")) {
    return paths;
  }
  paths.push_back({"avx512", &avx512_routines});
  if (__builtin_cpu_supports("avx512vnni")) paths.push_back({"avx512-vnni", &avx512_vnni_routines});
#endif
  return paths;
}

const std::vector<Path> paths = detect_paths();
std::atomic<const Path*> current{&paths.back()};

}  // namespace

std::vector<std::string> get_available_paths() {
  std::vector<std::string> names;
  for (const Path& path : paths) names.emplace_back(path.name);
  return names;
}

std::string get_current_path() { return current.load()->name; }

void set_path(const std::string& name) {
  std::string supported_names;
  for (const Path& path : paths) {
    if (name == path.name) {
      current = &path;
      return;
    }
    supported_names += std::string(supported_names.empty() ? "" : ", ") + path.name;
  }
  throw std::invalid_argument("name must be a vector path that this processor supports (" +
                              supported_names + "), got '" + name + "'");
}

const Routines& get_routines() { return *current.load()->routines; }

}  // namespace reidkit::simd
