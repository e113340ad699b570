// What the learners share: their start, their statistics and the replacement of atoms.
#pragma once
#include <functional>

#include "detail/random.hpp"
#include "sparselens/learning.hpp"

namespace sparselens::detail {

/// Writes the n-th proposal for a new atom, or returns false if there are no more.
using AtomProposals = std::function<bool(Index n, double* atom)>;

/// Checks a starting state and gives its atoms unit norm. If it has none, they come from
/// `proposals`. With `statistics`, also makes room for the running means.
void prepare_state(LearnerState& state, Index n_atoms, Index n_features, bool statistics,
                   const AtomProposals& proposals, Random random, const Execution& execution);

/// Blends one batch into the running means, with weight `share`.
template <class T>
void blend_statistics(LearnerState& state, const CsrMatrix<T>& codes, MatrixView<T> signals,
                      double share, const Execution& execution);

/// The squared norm of each row of signals - codes * atoms.
std::vector<double> residual_energies(MatrixView<double> signals, const CsrMatrix<double>& codes,
                                      MatrixView<double> atoms, const Execution& execution);

/// Counts a batch's use of the atoms in state.idle, and reports it with the mean of `energies`.
template <class T>
StepReport record_use(LearnerState& state, const CsrMatrix<T>& codes,
                      const std::vector<double>& energies);

/// The rows of a batch, worst represented first.
std::vector<Index> worst_first(const std::vector<double>& energies);

/// Replaces the atoms that are zero, idle for `patience` signals, or twins of earlier ones, and
/// clears their statistics. Returns how many.
Index replace_atoms(LearnerState& state, double patience, const AtomProposals& proposals,
                    Random random, const Execution& execution);

}  // namespace sparselens::detail
