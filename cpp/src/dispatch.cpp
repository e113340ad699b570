// Loads the kernels built for this processor and forwards the public functions to them.
// Each instruction set is a library of its own: linked together, their inline functions would be
// merged, and an older processor would meet instructions that it lacks.
#include <dlfcn.h>
#include <sched.h>

#include <atomic>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "detail/checks.hpp"
#include "kernels.hpp"

namespace sparselens {
namespace {

using detail::refuse;
using detail::resolved;

constexpr int most_threads = 1024;
std::atomic<int> thread_limit{0};

int checked_threads(int n_threads) {
  if (n_threads < 0) refuse("n_threads must not be negative; got ", n_threads);
  return std::min(n_threads, most_threads);
}

bool processor_runs([[maybe_unused]] std::string_view level) {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  if (level == "avx2") return avx2;
  if (level == "avx512") {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  }
#endif
  return true;
}

const detail::Kernels& load_kernels() {
  Dl_info self{};
  dladdr(&thread_limit, &self);
  std::string path = self.dli_fname;
  path.replace(path.rfind('/') + 1, std::string::npos,
               "libsparselens_" + instruction_set() + ".so");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library ? dlsym(library, "sparselens_kernels") : nullptr;
  if (!entry) throw std::runtime_error(std::string("cannot load the kernels: ") + dlerror());
  return *reinterpret_cast<decltype(&sparselens_kernels)>(entry)(resolved);
}

const detail::Kernels& kernels() {
  static const detail::Kernels& loaded = load_kernels();
  return loaded;
}

template <class T> const detail::TypedKernels<T>& typed() { return kernels(); }

}  // namespace

Execution detail::resolved(const Execution& execution) {
  const int n_threads = checked_threads(execution.n_threads);
  return {n_threads ? n_threads : default_threads(), execution.poll};
}

int default_threads() {
  if (const int limit = thread_limit) return limit;
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, int(std::thread::hardware_concurrency()));
}

void set_default_threads(int n_threads) { thread_limit = checked_threads(n_threads); }

std::vector<std::string> available_instruction_sets() {
  std::vector<std::string> available;
  std::istringstream built(SPARSELENS_LEVELS);
  for (std::string level; built >> level;) {
    if (processor_runs(level)) available.push_back(level);
  }
  return available;
}

std::string instruction_set() {
  static const std::string chosen = [] {
    const auto available = available_instruction_sets();
    if (available.empty()) refuse("this processor runs none of: ", SPARSELENS_LEVELS);
    const char* wanted = std::getenv("SPARSELENS_ISA");
    if (!wanted || !*wanted) return available.back();
    if (std::find(available.begin(), available.end(), wanted) != available.end())
      return std::string(wanted);
    std::string names;
    for (const auto& level : available) names.append(" ").append(level);
    refuse("SPARSELENS_ISA is '", wanted, "', but this machine has only:", names);
  }();
  return chosen;
}

template <class T> std::unique_ptr<PreparedDictionary<T>> prepare(MatrixView<T> dictionary) {
  return typed<T>().prepare(dictionary);
}

template <class T>
Matrix<T> row_products(MatrixView<T> left, MatrixView<T> right, const Execution& execution) {
  return typed<T>().row_products(left, right, resolved(execution));
}

template <class T>
std::unique_ptr<Learner> make_dlis(MatrixView<T> signals, MatrixView<double> sensing,
                                   const DlisOptions& options, LearnerState start,
                                   const Execution& execution) {
  return typed<T>().make_dlis(signals, sensing, options, std::move(start), resolved(execution));
}

template <class T>
std::unique_ptr<Learner> make_ksvd(MatrixView<T> signals, const KsvdOptions& options,
                                   LearnerState start, const Execution& execution) {
  return typed<T>().make_ksvd(signals, options, std::move(start), resolved(execution));
}

template <class T>
std::unique_ptr<OnlineLearner<T>> make_online(MatrixView<T> signals, const OnlineOptions& options,
                                              LearnerState start, const Execution& execution) {
  return typed<T>().make_online(signals, options, std::move(start), resolved(execution));
}

template <class T>
std::unique_ptr<RemoteLearner> make_remote_online(RemoteSignals<T> signals,
                                                  const OnlineOptions& options, LearnerState start,
                                                  const Execution& execution) {
  return typed<T>().make_remote_online(std::move(signals), options, std::move(start),
                                       resolved(execution));
}

template <class T>
BatchMeans batch_means(MatrixView<T> batch, MatrixView<double> atoms, const OnlineOptions& options,
                       const Execution& execution) {
  return typed<T>().batch_means(batch, atoms, options, resolved(execution));
}

template <class T>
std::unique_ptr<CoupledLearner<T>> make_coupled(MatrixView<T> low, MatrixView<T> high,
                                                const CoupledOptions& options,
                                                CoupledState<T> start) {
  return typed<T>().make_coupled(low, high, options, std::move(start));
}

template <class T>
ConvResult<T> conv_lasso(const ConvImage<T>& image, MatrixView<T> filters, Index filter_height,
                         const ConvOptions& options, const Execution& execution) {
  return typed<T>().conv_lasso(image, filters, filter_height, options, resolved(execution));
}

template <class T>
std::unique_ptr<FilterLearner<T>> make_filter_learner(const FilterOptions& options,
                                                      LearnerState start) {
  return typed<T>().make_filter_learner(options, std::move(start));
}

template decltype(conv_lasso<float>) conv_lasso<float>;
template decltype(conv_lasso<double>) conv_lasso<double>;
template decltype(make_filter_learner<float>) make_filter_learner<float>;
template decltype(make_filter_learner<double>) make_filter_learner<double>;
template decltype(make_coupled<float>) make_coupled<float>;
template decltype(make_coupled<double>) make_coupled<double>;
template decltype(prepare<float>) prepare<float>;
template decltype(prepare<double>) prepare<double>;
template decltype(row_products<float>) row_products<float>;
template decltype(row_products<double>) row_products<double>;
template decltype(make_dlis<float>) make_dlis<float>;
template decltype(make_dlis<double>) make_dlis<double>;
template decltype(make_ksvd<float>) make_ksvd<float>;
template decltype(make_ksvd<double>) make_ksvd<double>;
template decltype(make_online<float>) make_online<float>;
template decltype(make_online<double>) make_online<double>;
template decltype(make_remote_online<float>) make_remote_online<float>;
template decltype(make_remote_online<double>) make_remote_online<double>;
template decltype(batch_means<float>) batch_means<float>;
template decltype(batch_means<double>) batch_means<double>;

Matrix<double> dlis_gradient(const DlisProblem& problem, MatrixView<double> dictionary,
                             const Execution& execution) {
  return kernels().dlis_gradient(problem, dictionary, resolved(execution));
}

Matrix<double> dlis_update(const DlisProblem& problem, MatrixView<double> previous, double damping,
                           const Execution& execution) {
  return kernels().dlis_update(problem, previous, damping, resolved(execution));
}

double coherence(MatrixView<double> sensing, MatrixView<double> dictionary,
                 const Execution& execution) {
  return kernels().coherence(sensing, dictionary, resolved(execution));
}

std::unique_ptr<LensletInverse> make_lenslet_inverse(const LensletFilters& filters) {
  return kernels().make_lenslet_inverse(filters);
}

std::unique_ptr<SparsePrior> make_sparse_prior(const PriorWeights& weights) {
  return kernels().make_sparse_prior(weights);
}

std::unique_ptr<Codec> make_codec(const CodecModel& model) { return kernels().make_codec(model); }

std::unique_ptr<AnchoredMap> make_anchored_map(const AnchoredWeights& weights) {
  return kernels().make_anchored_map(weights);
}

std::unique_ptr<LayeredResponse> make_layered_response(const std::vector<LayerTap>& taps,
                                                       Index planes, Index views) {
  return kernels().make_layered_response(taps, planes, views);
}

}  // namespace sparselens
