#include "learning/state.hpp"

#include <numeric>

#include "detail/dense.hpp"
#include "detail/parallel.hpp"

namespace sparselens::detail {
namespace {

constexpr float twin_cosine = 0.99f;
/// Few features leave no room for many distinct atoms, so the search for one must end.
constexpr int attempts_per_atom = 8;

void forget_atom(LearnerState& state, Index atom) {
  state.idle[atom] = 0;
  if (state.code_gram.rows == 0) return;
  std::fill_n(state.code_signal.row(atom), state.code_signal.cols, 0.0);
  std::fill_n(state.code_gram.row(atom), state.code_gram.cols, 0.0);
  for (Index k = 0; k < state.code_gram.rows; ++k) state.code_gram.row(k)[atom] = 0;
}

/// Those of `suspects` that are zero, or twins of another atom that stays. Of two twins that are
/// both suspects, the first stays.
std::vector<Index> redundant_atoms(const Matrix<double>& atoms, const std::vector<Index>& suspects,
                                   const Execution& execution) {
  const Matrix<float> rounded(atoms.view());
  const auto packed = PackedMatrix<float>::transposed(rounded.view());
  std::vector<float> stays(atoms.rows, 1);
  for (const Index k : suspects) stays[k] = 0;
  std::vector<Index> redundant;
  constexpr Index band = 1024;
  for (Index first = 0; first < std::ssize(suspects); first += band) {
    Matrix<float> rows(std::min(band, std::ssize(suspects) - first), atoms.cols);
    for (Index i = 0; i < rows.rows; ++i)
      std::copy_n(rounded.row(suspects[first + i]), atoms.cols, rows.row(i));
    const Matrix<float> cosines = packed.multiply(rows.view(), execution);
    for (Index i = 0; i < rows.rows; ++i) {
      const Index k = suspects[first + i];
      const float* row = cosines.row(i);
      int twins = 0;
#pragma omp simd reduction(+ : twins)
      for (Index j = 0; j < atoms.rows; ++j) twins += std::abs(row[j]) * stays[j] > twin_cosine;
      stays[k] = row[k] > 0 && twins == 0;
      if (!stays[k]) redundant.push_back(k);
    }
  }
  return redundant;
}

}  // namespace

void prepare_state(LearnerState& state, Index n_atoms, Index n_features, bool statistics,
                   const AtomProposals& proposals, Random random, const Execution& execution) {
  check_atom_count(n_atoms);
  fit_or_make("init", state.atoms, n_atoms, n_features);
  if (statistics) {
    fit_or_make("init's code_gram", state.code_gram, n_atoms, n_atoms);
    fit_or_make("init's code_signal", state.code_signal, n_atoms, n_features);
  } else {
    state.code_gram = state.code_signal = {};
  }
  state.idle.resize(n_atoms);
  if (state.iteration > 0) return;
  state.atoms = with_unit_rows("init", state.atoms.view());
  replace_atoms(state, infinity<double>, proposals, random, execution);
}

template <class T>
void blend_statistics(LearnerState& state, const CsrMatrix<T>& codes, MatrixView<T> signals,
                      double share, const Execution& execution) {
  // Each task owns a band of atoms, so every sum keeps its order whatever the thread count.
  const double weight = share / double(codes.rows);
  const Index band = std::max<Index>(ceil_div(1 << 15, codes.cols + signals.cols),
                                     ceil_div(codes.cols, 4 * execution.n_threads));
  parallel_for(codes.cols, band, execution, [&](Index first, Index last, int) {
    for (auto* matrix : {&state.code_gram, &state.code_signal}) {
      std::for_each(matrix->row(first), matrix->row(last), [&](double& v) { v *= 1 - share; });
    }
    for (Index row = 0; row < codes.rows; ++row) {
      const Index begin = codes.indptr[row], end = codes.indptr[row + 1];
      for (Index e = begin; e < end && codes.indices[e] < last; ++e) {
        if (codes.indices[e] < first) continue;
        const double code = codes.values[e];
        add_scaled(state.code_signal.row(codes.indices[e]), weight * code, signals.row(row),
                   signals.cols);
        double* gram = state.code_gram.row(codes.indices[e]);
        for (Index f = begin; f < end; ++f)
          gram[codes.indices[f]] += weight * (code * codes.values[f]);
      }
    }
  });
}

template <class T>
std::vector<double> residual_energies(MatrixView<T> signals, const CsrMatrix<T>& codes,
                                      MatrixView<T> atoms, const Execution& execution) {
  std::vector<double> energies(signals.rows);
  const Index n = signals.cols;
  parallel_for(signals.rows, ceil_div(1 << 14, n), execution, [&](Index first, Index last, int) {
    Buffer<T> residual(n);
    for (Index row = first; row < last; ++row) {
      write_residual(signals, codes, atoms, row, residual.data());
      energies[row] = dot(residual.data(), residual.data(), n);
    }
  });
  return energies;
}

template <class T>
StepReport record_use(LearnerState& state, const CsrMatrix<T>& codes,
                      const std::vector<double>& energies) {
  const double count = double(codes.rows);
  for (double& idle : state.idle) idle += count;
  for (const auto atom : codes.indices) state.idle[atom] = 0;
  StepReport report;
  report.error = std::accumulate(energies.begin(), energies.end(), 0.0) / count;
  report.nonzeros = double(codes.values.size()) / count;
  report.unused = codes.cols - std::count(state.idle.begin(), state.idle.end(), 0.0);
  return report;
}

std::vector<Index> worst_first(const std::vector<double>& energies) {
  std::vector<Index> order(energies.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return energies[a] > energies[b]; });
  return order;
}

Index replace_atoms(LearnerState& state, double most_idle, const AtomProposals& proposals,
                    Random random, const Execution& execution) {
  Matrix<double>& atoms = state.atoms;
  const Index n = atoms.cols;
  for (Index k = 0; k < atoms.rows; ++k) {
    if (state.idle[k] >= most_idle) std::fill_n(atoms.row(k), n, 0.0);
  }
  std::vector<Index> redundant(atoms.rows);
  std::iota(redundant.begin(), redundant.end(), 0);
  redundant = redundant_atoms(atoms, redundant, execution);
  const Index replaced = std::ssize(redundant);
  for (const Index k : redundant) forget_atom(state, k);

  Index proposed = 0;
  for (int attempt = 1; attempt <= attempts_per_atom && !redundant.empty(); ++attempt) {
    for (const Index k : redundant) {
      if (2 * attempt > attempts_per_atom || !proposals(proposed++, atoms.row(k))) {
        std::fill_n(atoms.row(k), n, 0.0);
        random.add_normal(atoms.row(k), n, 1);
      }
      copy_with_unit_norm("signals", k, atoms.row(k), n, atoms.row(k));
    }
    redundant = redundant_atoms(atoms, redundant, execution);
  }
  return replaced;
}

template decltype(blend_statistics<float>) blend_statistics<float>;
template decltype(blend_statistics<double>) blend_statistics<double>;
template decltype(residual_energies<float>) residual_energies<float>;
template decltype(residual_energies<double>) residual_energies<double>;
template decltype(record_use<float>) record_use<float>;
template decltype(record_use<double>) record_use<double>;

}  // namespace sparselens::detail
