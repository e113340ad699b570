#pragma once
#include <functional>
#include <string>
#include <vector>

namespace sparselens {

/// How a call runs. Results never depend on it.
struct Execution {
  int n_threads = 0;           ///< 0 uses default_threads().
  std::function<void()> poll;  ///< Run often on the calling thread; throw to cancel.
};

/// The limit given to set_default_threads, or else the cores that this process may use.
int default_threads();

/// Sets the number of threads for calls whose n_threads is 0. 0 removes the limit.
void set_default_threads(int n_threads);

/// The instruction sets that are built and that this processor runs, slowest first.
std::vector<std::string> available_instruction_sets();

/// The one in use: the environment's SPARSELENS_ISA, or else the fastest.
/// Throws std::invalid_argument if SPARSELENS_ISA names one that is not available.
std::string instruction_set();

}  // namespace sparselens
