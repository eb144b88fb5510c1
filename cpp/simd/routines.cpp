// Compiled once for each instruction set; the build defines REIDKIT_ROUTINES as the table's name.
#include "simd/bounds.hpp"
#include "simd/checksum.hpp"
#include "simd/product.hpp"
#include "simd/rowwise.hpp"

#ifdef __AVX2__
#include "simd/quantized.hpp"
#endif

namespace reidkit::simd {
namespace {

template <class T>
constexpr TypedRoutines<T> kTyped{
    dot<T>, squared_distance<T>, manhattan<T>, chi_squared<T>,   finish_distances<T>,
    exp<T>, all_finite<T>,       any_nan<T>,   count_at_most<T>, centre_row<T>};

#ifdef __AVX2__
constexpr CodeRoutines kCodes{quantize, append_initial_sums, pack_codes, multiply_codes};
#else
constexpr CodeRoutines kCodes{};
#endif

}  // namespace

extern const Routines REIDKIT_ROUTINES{
    kTyped<float>, kTyped<double>,     kPanelRows<float>, {pack_floats, multiply_floats},
    kCodes,        bound_kth_distance, filter_candidates, compute_checksum};

}  // namespace reidkit::simd
