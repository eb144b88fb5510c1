// BLAS packs both operands of an m x n tile, which costs about kStreamCost (1 / m + 1 / n) of the
// multiplication, and centring costs the same again. Tiles are therefore as large as possible.
#include "linalg/product.hpp"

#include <algorithm>
#include <vector>

#include "linalg/blas.hpp"

namespace reidkit {
namespace {

constexpr Size kTileSize = 1024;
constexpr Size kMinDoubledTiles = 16;    // the tile size doubles if this many tiles remain
constexpr Size kMaxCallDepth = 1024;     // columns per BLAS call; bounds the cancellation latency
constexpr Size kMinPartialDepth = 3072;  // columns that amortize the buffer of a partial sum
constexpr Size kMaxPartialTasks = 8;
constexpr double kMinSplitOperations = 8e6;  // enough work for two threads

struct Range {
  Size start, size;
};

// Part `index` of `length` items, split into `count` nearly equal parts.
Range get_part(Size length, Size count, Size index) {
  const Size start = length * index / count;
  return {start, length * (index + 1) / count - start};
}

// The number of parts of at most `max_size` items: 1 or even, so that two threads are balanced.
Size count_parts(Size length, Size max_size) {
  return length <= max_size ? 1 : round_up(ceil_div(length, max_size), 2);
}

struct Tile {
  Range rows, columns;
  bool is_symmetric;
};

struct Tiling {
  std::vector<Tile> tiles;
  Size partial_count;  // a small, deep product is also split by depth, into this many partial sums
};

Tiling make_tiling(Size rows, Size columns, Size depth, bool is_symmetric) {
  const auto count_tiles = [&](Size size) {
    return count_parts(rows, size) * count_parts(columns, size);
  };
  const Size size = count_tiles(2 * kTileSize) >= kMinDoubledTiles ? 2 * kTileSize : kTileSize;
  Size row_parts = count_parts(rows, size), column_parts = count_parts(columns, size);
  const Size max_partials =
      std::min(depth / kMinPartialDepth, kMaxPartialTasks / count_tiles(size));
  Tiling tiling{{}, max_partials < 2 ? 1 : max_partials / 2 * 2};
  if (count_tiles(size) * tiling.partial_count == 1 &&
      double(rows) * columns * depth >= kMinSplitOperations * (is_symmetric ? 2 : 1)) {
    if (rows >= columns) row_parts = 2;
    if (rows < columns || is_symmetric) column_parts = 2;
  }
  for (Size i = 0; i < row_parts; ++i) {
    for (Size j = 0; j < (is_symmetric ? i : column_parts); ++j) {
      tiling.tiles.push_back(
          {get_part(rows, row_parts, i), get_part(columns, column_parts, j), false});
    }
  }
  // Diagonal tiles cost half as much, so scheduling them last balances the threads.
  for (Size i = 0; is_symmetric && i < row_parts; ++i) {
    const Range range = get_part(rows, row_parts, i);
    tiling.tiles.push_back({range, range, true});
  }
  return tiling;
}

// x - centre, stored in `buffer`; x itself if `centre` is null.
template <class T>
ConstView<T> subtract_centre(ConstView<T> x, const T* centre, T* buffer) {
  if (!centre) return x;
  View<T> centred(buffer, x.rows(), x.cols(), Eigen::OuterStride<>(x.cols()));
  const Eigen::Map<const Eigen::RowVectorX<T>> origin(centre, x.cols());
  for (Size i = 0; i < x.rows(); ++i) centred.row(i) = x.row(i) - origin;
  return as_const_view(centred);
}

// out = alpha (x - centre) (y - centre)^T + beta out
template <class T>
struct Product {
  T alpha;
  ConstView<T> x, y;
  const T* centre;

  void compute_tile(Tile tile, Range depth, T beta, View<T> out, Executor& executor) const {
    const View<T> target =
        get_block(out, tile.rows.start, tile.columns.start, tile.rows.size, tile.columns.size);
    const Size call_count = ceil_div(depth.size, kMaxCallDepth);
    const Size buffer_columns = centre ? ceil_div(depth.size, call_count) : 0;
    const Buffer<T> x_buffer(tile.rows.size * buffer_columns);
    const Buffer<T> y_buffer(tile.is_symmetric ? 0 : tile.columns.size * buffer_columns);
    for (Size call = 0; call < call_count; ++call, beta = 1) {
      executor.check_cancellation();
      const Range part = get_part(depth.size, call_count, call);
      const Size column = depth.start + part.start;
      const auto get_operand = [&](ConstView<T> matrix, Range rows, const Buffer<T>& buffer) {
        return subtract_centre(get_block(matrix, rows.start, column, rows.size, part.size),
                               centre ? centre + column : nullptr, buffer.data());
      };
      const ConstView<T> left = get_operand(x, tile.rows, x_buffer);
      if (tile.is_symmetric) {
        blas::syrk(alpha, left, beta, target);
      } else {
        blas::gemm(alpha, left, get_operand(y, tile.columns, y_buffer), beta, target);
      }
    }
  }

  void compute(T beta, View<T> out, Executor& executor) const {
    if (out.size() == 0 || x.cols() == 0) return;
    const bool is_symmetric = is_same_view(x, y);
    const Tiling tiling = make_tiling(x.rows(), y.rows(), x.cols(), is_symmetric);
    const Size count = tiling.partial_count;
    std::vector<Matrix<T>> partials(count - 1);  // the first partial sum goes to `out`
    for (Matrix<T>& partial : partials) partial.resize(out.rows(), out.cols());

    executor.run(tiling.tiles.size() * count, double(out.size()) * x.cols(), [&](Size task) {
      const Size index = task % count;
      compute_tile(tiling.tiles[task / count], get_part(x.cols(), count, index),
                   index == 0 ? beta : 0, index == 0 ? out : make_view(&partials[index - 1]),
                   executor);
    });
    if (partials.empty()) return;
    executor.run_row_blocks(out.rows(), kStreamCost * count * out.cols(),
                            [&](Size first, Size last) {
                              for (Size i = first; i < last; ++i) {
                                const Size size = is_symmetric ? i + 1 : out.cols();
                                for (const Matrix<T>& partial : partials)
                                  out.row(i).head(size) += partial.row(i).head(size);
                              }
                            });
  }
};

}  // namespace

template <class T>
void compute_products(ConstView<T> x, ConstView<T> y, const T* centre, View<T> out,
                      Executor& executor) {
  Product<T>{1, x, y, centre}.compute(0, out, executor);
}

template <class T>
void subtract_gram(ConstView<T> x, View<T> out, Executor& executor) {
  const Size size = out.cols(), extra_rows = x.rows() - size;
  if (size == 0) return;
  const ConstView<T> top = get_block(x, 0, 0, size, x.cols());
  Product<T>{-1, top, top, nullptr}.compute(1, get_block(out, 0, 0, size, size), executor);
  Product<T>{-1, get_block(x, size, 0, extra_rows, x.cols()), top, nullptr}.compute(
      1, get_block(out, size, 0, extra_rows, size), executor);
}

template void compute_products(ConstView<float>, ConstView<float>, const float*, View<float>,
                               Executor&);
template void compute_products(ConstView<double>, ConstView<double>, const double*, View<double>,
                               Executor&);
template void subtract_gram(ConstView<float>, View<float>, Executor&);
template void subtract_gram(ConstView<double>, View<double>, Executor&);

}  // namespace reidkit
