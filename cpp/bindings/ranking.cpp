#include "bindings/arrays.hpp"
#include "ranking/index.hpp"
#include "ranking/rank_statistics.hpp"
#include "ranking/sparse_pairs.hpp"

namespace reidkit::bindings {
namespace {

template <class T>
py::tuple call_search(const Index<T>& index, const py::array& queries, Size k, Size thread_count) {
  require(k >= 0 && k <= index.size(), "k must be between 0 and the size of the gallery");
  const Input<T> in(queries);
  Output<T> distances(in.view.rows(), k);
  Output<std::int64_t> indices(in.view.rows(), k);
  run_without_gil(thread_count,
                  [&](Executor& e) { index.search(in.view, distances.view, indices.view, e); });
  return py::make_tuple(distances.array, indices.array);
}

// An index together with the array that it reads.
template <class T>
class OwningIndex {
 public:
  OwningIndex(const py::array& gallery, bool quantize, Size thread_count)
      : gallery_(gallery), index_(run_without_gil(thread_count, [&](Executor& e) {
          return Index<T>(gallery_.view, quantize, e);
        })) {}

  py::tuple search(const py::array& queries, Size k, Size thread_count) const {
    return call_search(index_, queries, k, thread_count);
  }

 private:
  Input<T> gallery_;
  Index<T> index_;
};

template <class T>
void bind_index(py::module_& module, const char* name) {
  py::class_<OwningIndex<T>>(module, name)
      .def(py::init<const py::array&, bool, Size>())
      .def("search", &OwningIndex<T>::search);
}

py::tuple call_search_stored_rows(const py::array& queries, const py::array& vectors,
                                  const py::array& codes,
                                  const py::array_t<std::int64_t, py::array::c_style>& row_indices,
                                  Size k, Size thread_count) {
  const Input<float> floats(vectors);
  const Input<Word> words(codes);
  require(floats.view.cols() > 1, "a vector row must hold at least one value and a checksum");
  const Index<float> index(get_block(floats.view, 0, 0, floats.view.rows(), floats.view.cols() - 1),
                           {words.view, IndexVector(row_indices.data(), row_indices.size())});
  return call_search(index, queries, k, thread_count);
}

py::object call_encode_rows(const py::array& embeddings, Size thread_count) {
  const Input<float> in(embeddings);
  Output<Word> codes(in.view.rows(), count_code_words(in.view.cols()));
  run_without_gil(thread_count, [&](Executor& e) { encode_rows(in.view, codes.view, e); });
  return codes.array;
}

py::object call_compute_checksums(const py::array& words, Size thread_count) {
  const Input<Word> in(words);
  py::array_t<Word> out(in.view.rows());
  Word* checksums = out.mutable_data();
  run_without_gil(thread_count, [&](Executor& e) { compute_checksums(in.view, checksums, e); });
  return out;
}

py::object call_rank_statistics(const py::array& distances, const py::array& query_ids,
                                const py::array& query_cameras, const py::array& gallery_ids,
                                const py::array& gallery_cameras, Size thread_count) {
  const IndexInput labels[] = {IndexInput(query_ids), IndexInput(query_cameras),
                               IndexInput(gallery_ids), IndexInput(gallery_cameras)};
  const Identities queries{labels[0].view, labels[1].view}, gallery{labels[2].view, labels[3].view};
  const auto body = [&](auto zero) {
    const Input<decltype(zero)> in(distances);
    Output<double> out(in.view.rows(), 3);
    run_without_gil(thread_count, [&](Executor& e) {
      compute_rank_statistics(in.view, queries, gallery, out.view, e);
    });
    return out.array;
  };
  return dispatch_dtype(body, distances);
}

// A SciPy matrix in compressed sparse rows.
class SparseInput {
  IndexInput starts_, columns_;
  py::array values_;

 public:
  explicit SparseInput(const py::object& csr)
      : starts_(csr.attr("indptr")),
        columns_(csr.attr("indices")),
        values_(copy_as<double>(csr.attr("data"))),
        view{{starts_.view, columns_.view}, static_cast<const double*>(values_.data())} {
    require(values_.size() == columns_.view.size(), "the sparse matrix is malformed");
  }
  const Sparse view;
};

py::object call_sparse_distances(const py::array& x, const py::object& csr, Size thread_count) {
  const SparseInput pairs(csr);
  const auto body = [&](auto zero) {
    const Input<decltype(zero)> in(x);
    py::array_t<double> out(pairs.view.pattern.columns.size());
    double* values = out.mutable_data();
    run_without_gil(thread_count, [&](Executor& e) {
      compute_sparse_distances(in.view, pairs.view.pattern, values, e);
    });
    return out;
  };
  return dispatch_dtype(body, x);
}

py::object call_add_jaccard(py::array out, const py::object& a, const py::object& b, double weight,
                            Size thread_count) {
  const SparseInput left(a), right(b);
  const auto body = [&](auto zero) {
    const auto view = make_mutable_view<decltype(zero)>(out);
    run_without_gil(thread_count,
                    [&](Executor& e) { add_jaccard(left.view, right.view, weight, view, e); });
    return py::none();
  };
  return dispatch_dtype(body, out);
}

}  // namespace

void bind_ranking(py::module_& module) {
  bind_index<float>(module, "Index32");
  bind_index<double>(module, "Index64");
  py::register_exception<ChecksumError>(module, "ChecksumError", PyExc_ValueError);
  module.def("count_code_words", count_code_words);
  module.def("encode_rows", call_encode_rows);
  module.def("compute_checksums", call_compute_checksums);
  module.def("search_stored_rows", call_search_stored_rows);
  module.def("rank_statistics", call_rank_statistics);
  module.def("sparse_distances", call_sparse_distances);
  module.def("add_jaccard", call_add_jaccard);
}

}  // namespace reidkit::bindings
