// Dictionary learning: K-SVD, online learning and DLIS. X holds the signals, C their codes and D
// the atoms, each as rows.
#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "sparselens/matrix.hpp"
#include "sparselens/runtime.hpp"

namespace sparselens {

/// All that a learner remembers. Give a saved state to a new learner to go on where it stopped,
/// only `atoms` to start from a dictionary, or an empty state to start afresh.
struct LearnerState {
  std::int64_t iteration = 0;
  Matrix<double> atoms;        ///< (atoms, features), of unit norm.
  Matrix<double> code_gram;    ///< Running mean of C^T C.
  Matrix<double> code_signal;  ///< Running mean of C^T X.
  std::vector<double> idle;    ///< Signals seen since each atom was last used.
};

/// Means over the signals of one step.
struct StepReport {
  double objective = 0;
  double error = 0;     ///< Squared norm of the residual, before the atoms were updated.
  double nonzeros = 0;  ///< Non-zero entries per code.
  Index unused = 0;     ///< Atoms that no signal of this step used.
  Index replaced = 0;
};

/// Each step codes some signals and then updates the atoms. The signals are borrowed, and must
/// outlive the learner. After a step has thrown, only a state saved earlier is valid.
class Learner {
 public:
  virtual ~Learner() = default;
  virtual StepReport step(const Execution& execution = {}) = 0;
  virtual const LearnerState& state() const = 0;
};

/// K-SVD. Each step is a pass over all the signals, and lowers
/// ||X - C D||^2 + incoherence * ||X||^2 * (the mean |cosine| between two atoms).
struct KsvdOptions {
  Index n_atoms = 0, n_nonzero = 0;
  double incoherence = 0;
  std::uint64_t seed = 0;
  std::optional<double> max_error{};  ///< A residual norm at which a signal takes no more atoms.
};

template <class T>
std::unique_ptr<Learner> make_ksvd(MatrixView<T> signals, const KsvdOptions& options,
                                   LearnerState start = {}, const Execution& execution = {});

/// Online learning. Each step is a mini-batch, and lowers the mean of the lasso's objective.
struct OnlineOptions {
  Index n_atoms = 0;
  double alpha = 0;
  std::optional<Index> batch_size{};  ///< By default 2 * n_atoms, and at least 512.
  bool positive = false;              ///< Keep the codes at or above zero.
  std::uint64_t seed = 0;
};

template <class T> class OnlineLearner : public Learner {
 public:
  /// A step on a batch from a stream. Only step() reads the signals that the learner was made
  /// with, so those may be the stream's first batch, and be freed.
  virtual StepReport step_on(MatrixView<T> batch, const Execution& execution = {}) = 0;
};

template <class T>
std::unique_ptr<OnlineLearner<T>> make_online(MatrixView<T> signals, const OnlineOptions& options,
                                              LearnerState start = {},
                                              const Execution& execution = {});

/// What a step of online learning needs of its batch. Each is a mean over the signals, so those of
/// a batch are those of its parts, weighted by their sizes.
struct BatchMeans {
  Matrix<double> code_gram, code_signal;
  double objective = 0, error = 0, nonzeros = 0;
};

/// Codes the batch and takes its means. Of the options, only `alpha` and `positive` are used.
template <class T>
BatchMeans batch_means(MatrixView<T> batch, MatrixView<double> atoms, const OnlineOptions& options,
                       const Execution& execution = {});

/// Signals that are held elsewhere, as on the machines of a cluster. `rows` may hold repeats.
template <class T> struct RemoteSignals {
  Index rows = 0, cols = 0;
  std::function<Matrix<T>(const std::vector<Index>& rows)> fetch;
  std::function<BatchMeans(const std::vector<Index>& rows, const Matrix<double>& atoms)> means;
};

class RemoteLearner : public Learner {
 public:
  /// The rows that a step will fetch. They do not depend on the atoms, so they can be read ahead.
  virtual std::vector<Index> batch_rows(std::int64_t iteration) const = 0;
};

/// Takes the steps that make_online would take on the same signals.
template <class T>
std::unique_ptr<RemoteLearner> make_remote_online(RemoteSignals<T> signals,
                                                  const OnlineOptions& options,
                                                  LearnerState start = {},
                                                  const Execution& execution = {});

/// Dictionary learning for incoherent sampling (Tosic, Shroff and Berkner, 2013).
struct DlisOptions {
  Index n_atoms = 0;
  double delta = 1e-3;              ///< Weight of the coherence penalty.
  double snr = 40;                  ///< Of the simulated measurements, in dB. May be infinite.
  std::optional<double> alpha;      ///< By default 3 * the noise's variance / the signals' RMS.
  std::optional<Index> batch_size;  ///< By default 4 * n_atoms, and at least 256.
  std::uint64_t seed = 0;
  /// Run the paper's Algorithm 1 as written, which loses most of its atoms. Otherwise: fit each
  /// signal's mean without a penalty, start from signals, keep running statistics, damp the
  /// update, replace unused atoms, give the sensing matrix unit rows in the penalty, and scale
  /// delta by the signals' mean square.
  bool literal = false;
  /// From 2 to 16. The penalty is N * (the mean of |D A^T|^p)^(2/p), over the N entries of D A^T.
  /// At 2 that is the squared Frobenius norm; a larger p stresses the most coherent pairs.
  double p = 2;
};

/// `sensing` is (measurements, features). The signals are clean: each step measures them.
template <class T>
std::unique_ptr<Learner> make_dlis(MatrixView<T> signals, MatrixView<double> sensing,
                                   const DlisOptions& options, LearnerState start = {},
                                   const Execution& execution = {});

/// The paper's eq. 5: ||X - C D||^2 / n_signals + delta * ||D A^T||^2, in Frobenius norms.
struct DlisProblem {
  MatrixView<double> signals, codes, sensing;
  double delta = 0;
};

/// The gradient of eq. 5 with respect to the dictionary: the paper's eq. 6.
Matrix<double> dlis_gradient(const DlisProblem& problem, MatrixView<double> dictionary,
                             const Execution& execution = {});

/// The minimiser of eq. 5 + damping * ||D - previous||^2. It is unique if damping is positive.
Matrix<double> dlis_update(const DlisProblem& problem, MatrixView<double> previous, double damping,
                           const Execution& execution = {});

/// The largest |cosine| between a row of `sensing` and an atom. Zero rows count as orthogonal.
double coherence(MatrixView<double> sensing, MatrixView<double> dictionary,
                 const Execution& execution = {});

}  // namespace sparselens
