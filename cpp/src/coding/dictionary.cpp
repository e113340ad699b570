#include "coding/dictionary.hpp"

#include "detail/checks.hpp"
#include "detail/dense.hpp"
#include "kernels.hpp"

namespace sparselens::detail {
namespace {

constexpr Index least_packed_signals = 3;
constexpr double largest_gram_bytes = 1 << 30;

template <class W, class T> void normalise(MatrixView<T> dictionary, UnitAtoms<W>& atoms) {
  const Index n = dictionary.cols;
  atoms.features = n;
  atoms.padded = round_up(dictionary.rows, atom_padding);
  // An odd number of cache lines keeps the rows from competing for the same cache sets.
  atoms.stride = atoms.padded + 64 / sizeof(W);
  atoms.rows.resize(dictionary.rows * n);
  atoms.inverse_norms.resize(dictionary.rows);
  for (Index j = 0; j < dictionary.rows; ++j) {
    const double norm =
        copy_with_unit_norm("dictionary", j, dictionary.row(j), n, atoms.rows.data() + j * n);
    atoms.inverse_norms[j] = norm > 0 ? 1 / norm : 0;
  }
  atoms.count = dictionary.rows;
}

template <class W> void add_gram(UnitAtoms<W>& atoms, const Execution& execution) {
  Buffer<W> gram(atoms.count * atoms.stride);
  for (Index j = 0; j < atoms.count; ++j) {
    std::fill_n(gram.data() + j * atoms.stride + atoms.count, atoms.stride - atoms.count, W{0});
  }
  gram_matrix(atoms.rows.data(), atoms.features, atoms.transposed, gram.data(), atoms.stride,
              execution);
  atoms.gram = std::move(gram);
}

template <class T> class Prepared final : public PreparedDictionary<T> {
 public:
  explicit Prepared(MatrixView<T> dictionary) : store_(dictionary) {}

  LassoResult<T> lasso(MatrixView<T> signals, const LassoOptions& options,
                       const Execution& execution) const override {
    return solve_lasso(store_, signals, options, resolved(execution));
  }

  OmpResult<T> omp(MatrixView<T> signals, const OmpOptions& options,
                   const Execution& execution) const override {
    return solve_omp(store_, signals, options, resolved(execution));
  }

  CsrMatrix<T> recover_quantised(MatrixView<T> lower, MatrixView<T> upper, Index n_nonzero,
                                 const Execution& execution) const override {
    return solve_quantised(store_, lower, upper, n_nonzero, resolved(execution));
  }

 private:
  AtomStore<T> store_;
};

}  // namespace

template <class T>
AtomStore<T>::AtomStore(MatrixView<T> dictionary) : rows(dictionary.rows), cols(dictionary.cols) {
  if (dictionary.rows < 1 || dictionary.cols < 1) {
    refuse("dictionary is empty: it has shape ", shape_of(dictionary));
  }
  normalise(dictionary, std::get<UnitAtoms<T>>(forms_));
  if (sizeof(T) < sizeof(double)) original_ = Matrix<T>(dictionary);
}

template <class T>
template <class W>
AtomsInUse<W> AtomStore<T>::use(Index n_signals, double cost, const Execution& execution) const {
  const std::lock_guard lock(mutex_);
  auto& atoms = std::get<UnitAtoms<W>>(forms_);
  if (atoms.count == 0) normalise(original_.view(), atoms);
  direct_cost_ += cost * double(n_signals);
  const bool repaid = direct_cost_ >= double(atoms.count);
  const bool fits = double(atoms.count) * double(atoms.stride) * sizeof(W) <= largest_gram_bytes;
  const bool with_gram = cost > 0 && repaid && fits,
             packed = with_gram || n_signals >= least_packed_signals;
  if (packed && atoms.transposed.rows() == 0) {
    atoms.transposed = PackedMatrix<W>::transposed({atoms.rows.data(), rows, cols});
  }
  if (with_gram && atoms.gram.empty()) add_gram(atoms, execution);
  return {atoms, packed ? &atoms.transposed : nullptr, with_gram ? atoms.gram.data() : nullptr};
}

template <class T> std::unique_ptr<PreparedDictionary<T>> prepare(MatrixView<T> dictionary) {
  return std::make_unique<Prepared<T>>(dictionary);
}

template <class T>
Matrix<T> row_products(MatrixView<T> left, MatrixView<T> right, const Execution& execution) {
  require_same_features("left", left, "right", right);
  return PackedMatrix<T>::transposed(right).multiply(left, execution);
}

template class AtomStore<float>;
template class AtomStore<double>;
template AtomsInUse<float> AtomStore<float>::use(Index, double, const Execution&) const;
template AtomsInUse<double> AtomStore<float>::use(Index, double, const Execution&) const;
template AtomsInUse<double> AtomStore<double>::use(Index, double, const Execution&) const;
template decltype(prepare<float>) prepare<float>;
template decltype(prepare<double>) prepare<double>;
template decltype(row_products<float>) row_products<float>;
template decltype(row_products<double>) row_products<double>;

}  // namespace sparselens::detail
