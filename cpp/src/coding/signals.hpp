// Signals on their way into a solver: checked, masked, scaled to unit norm and correlated.
#pragma once
#include <span>

#include "coding/dictionary.hpp"
#include "detail/checks.hpp"
#include "detail/dense.hpp"
#include "sparselens/coding.hpp"

namespace sparselens::detail {

template <class T>
void check_signals(MatrixView<T> signals, const AtomStore<T>& dictionary, MatrixView<bool> mask) {
  require_same_features("signals", signals, "dictionary", dictionary);
  if (mask.data && (mask.rows != signals.rows || mask.cols != signals.cols)) {
    refuse("mask has shape ", shape_of(mask), " but signals has shape ", shape_of(signals));
  }
}

/// One signal, of unit norm unless it is zero.
template <class W> struct UnitSignal {
  Index row;
  double norm;            ///< Of the original's observed values.
  const W* values;        ///< Zero where not observed.
  const bool* observed;   ///< Null if every value is.
  const W* correlations;  ///< With the unit atoms, padded with zeros.

  void hide_unobserved(W* residual, Index n) const {
    for (Index f = 0; observed && f < n; ++f) residual[f] = observed[f] ? residual[f] : W{0};
  }
};

/// A thread's room for the signals of one task.
template <class W> class SignalBatch {
 public:
  explicit SignalBatch(AtomsInUse<W> source) : source_(source), atoms_(source.atoms) {}

  template <class T>
  std::span<const UnitSignal<W>> read(MatrixView<T> signals, const CodingOptions& options,
                                      std::span<const Index> rows) {
    const MatrixView<bool> mask = options.mask;
    const Index n = atoms_.features, count = std::ssize(rows);
    if (count > std::ssize(signals_)) {
      values_.resize(count * n);
      correlations_.assign(count * atoms_.padded, W{0});
      signals_.resize(count);
    }
    for (Index i = 0; i < count; ++i) {
      const T* source = signals.row(rows[i]);
      const bool* observed = mask.data ? mask.row(rows[i]) : nullptr;
      W* values = values_.data() + i * n;
      if (observed) {
        for (Index f = 0; f < n; ++f) values[f] = observed[f] ? W(source[f]) : W{0};
      }
      const Index number = options.first_row + rows[i];
      const double norm = observed ? copy_with_unit_norm("signals", number, values, n, values)
                                   : copy_with_unit_norm("signals", number, source, n, values);
      signals_[i] = {rows[i], norm, values, observed, correlations_.data() + i * atoms_.padded};
    }
    source_.correlate(values_.data(), count, correlations_.data());
    return {signals_.data(), rows.size()};
  }

 private:
  AtomsInUse<W> source_;
  const UnitAtoms<W>& atoms_;
  Buffer<W> values_, correlations_;
  std::vector<UnitSignal<W>> signals_;
};

/// Signals to a task: enough to repay a pass over the atoms, few enough to stay in cache, and
/// few enough that a small call still has work for several threads.
inline Index signals_per_task(Index n_signals, Index n_atoms, Index n_features) {
  const Index most = std::clamp<Index>(49152 / n_atoms, 48, 192) / 6 * 6;
  const Index least = std::min(most, round_up(ceil_div(1 << 20, n_atoms * n_features), 6));
  return std::clamp(round_up(n_signals / 8, 6), least, most);
}

}  // namespace sparselens::detail
