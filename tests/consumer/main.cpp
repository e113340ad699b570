// A program outside the project: C++17, the installed headers alone, and no Eigen or Python.
#include <cmath>
#include <iostream>
#include <sparselens/sparselens.hpp>

int main() {
  const double atoms[] = {10, 0, 0, 1}, signal[] = {1, 2};
  sparselens::OmpOptions options;
  options.n_nonzero = 1;
  const auto codes = sparselens::omp<double>({signal, 1, 2}, {atoms, 2, 2}, options).codes;
  std::cout << sparselens::instruction_set() << ": atom " << codes.indices.at(0) << '\n';
  return codes.indices.at(0) == 1 && std::abs(codes.values.at(0) - 2) < 1e-12 ? 0 : 1;
}
