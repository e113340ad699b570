// What the learners share: their start, their statistics and the replacement of atoms.
#pragma once
#include <functional>

#include "detail/checks.hpp"
#include "detail/random.hpp"
#include "detail/simd.hpp"
#include "sparselens/learning.hpp"

namespace sparselens::detail {

enum Stream { start_stream = -1, batch_stream = -2, replacement_stream = -3 };

/// Signals that an atom may sit out in mini-batches, as a multiple of the number of atoms.
inline constexpr double patience = 8;

/// Writes the n-th proposal for a new atom, or returns false if there are no more.
using AtomProposals = std::function<bool(Index n, double* atom)>;

inline Index proposed_row(Random random, Index n, Index rows) {
  return random.stream(n).below(rows);
}

template <class T> AtomProposals random_rows(MatrixView<T> signals, Random random) {
  return [=](Index n, double* atom) {
    std::copy_n(signals.row(proposed_row(random, n, signals.rows)), signals.cols, atom);
    return true;
  };
}

/// Every learner holds a matrix of atoms by atoms, which at the limit takes 8 GB.
inline void check_atom_count(Index n_atoms) {
  constexpr Index most = 1 << 15;
  require_positive("n_atoms", n_atoms);
  if (n_atoms > most) refuse("n_atoms is ", n_atoms, ", past the limit of ", most);
}

inline void require_signals(const auto& signals) {
  if (signals.rows < 1 || signals.cols < 1) {
    refuse("signals is empty: it has shape ", shape_of(signals));
  }
}

/// The learners multiply codes by signals, so the squares must stay well within T's range.
template <class T> void check_training_signals(MatrixView<T> signals) {
  require_signals(signals);
  double peak = 0;
  for (Index i = 0; i < signals.rows; ++i) {
    peak = std::max<double>(peak, finite_peak("signals", i, signals.row(i), signals.cols));
  }
  const double limit = sizeof(T) == 4 ? 1e12 : 1e60;
  if (peak > limit || (peak > 0 && peak < 1 / limit)) {
    refuse("the largest value in signals is ", peak, "; rescale it to between ", 1 / limit, " and ",
           limit);
  }
}

/// Checks a part of a starting state, or makes it of zeros if it is empty.
template <class T> void fit_or_make(const char* name, Matrix<T>& matrix, Index rows, Index cols) {
  if (matrix.rows == 0 && matrix.cols == 0) {
    matrix.values.reserve(rows * cols);
    prefer_large_pages(matrix.values.data(), rows * cols * sizeof(T));
    matrix.values.resize(rows * cols);
    matrix.rows = rows, matrix.cols = cols;
    return;
  }
  if (matrix.rows != rows || matrix.cols != cols) {
    refuse(name, " has shape ", shape_of(matrix), " but (", rows, ", ", cols,
           ") is needed: atoms are rows");
  }
  require_finite(name, matrix.view());
}

/// Checks a starting state and gives its atoms unit norm. If it has none, they come from
/// `proposals`. With `statistics`, also makes room for the running means.
void prepare_state(LearnerState& state, Index n_atoms, Index n_features, bool statistics,
                   const AtomProposals& proposals, Random random, const Execution& execution);

/// Blends one batch into the running means, with weight `share`.
template <class T>
void blend_statistics(LearnerState& state, const CsrMatrix<T>& codes, MatrixView<T> signals,
                      double share, const Execution& execution);

/// Writes one row of signals - codes * atoms.
template <class T>
void write_residual(MatrixView<T> signals, const CsrMatrix<T>& codes, MatrixView<T> atoms,
                    Index row, T* out) {
  const Index first = codes.indptr[row];
  std::copy_n(signals.row(row), signals.cols, out);
  add_rows(
      out, signals.cols, codes.indptr[row + 1] - first,
      [&](Index e) { return -codes.values[first + e]; },
      [&](Index e) { return atoms.row(codes.indices[first + e]); });
}

/// The squared norm of each of those rows.
template <class T>
std::vector<double> residual_energies(MatrixView<T> signals, const CsrMatrix<T>& codes,
                                      MatrixView<T> atoms, const Execution& execution);

/// Counts a batch's use of the atoms in state.idle, and reports it with the mean of `energies`.
template <class T>
StepReport record_use(LearnerState& state, const CsrMatrix<T>& codes,
                      const std::vector<double>& energies);

/// The positions of the values, largest first.
std::vector<Index> worst_first(const std::vector<double>& energies);

/// Replaces the atoms that are zero, idle for `most_idle` signals, or twins of earlier ones, and
/// clears their statistics. Returns how many.
Index replace_atoms(LearnerState& state, double most_idle, const AtomProposals& proposals,
                    Random random, const Execution& execution);

}  // namespace sparselens::detail
