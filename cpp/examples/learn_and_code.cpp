// Learns a dictionary by K-SVD from a file of raw float32 rows, and codes the rows with it.
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <numeric>
#include <sparselens/sparselens.hpp>

namespace sl = sparselens;

namespace {

sl::Matrix<float> read_rows(const std::filesystem::path& path, sl::Index features) {
  const auto bytes = std::streamsize(std::filesystem::file_size(path));
  const auto row_bytes = features * std::streamsize{sizeof(float)};
  if (features < 1 || bytes % row_bytes) throw std::invalid_argument("the file is not whole rows");
  sl::Matrix<float> rows(bytes / row_bytes, features);
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  file.read(reinterpret_cast<char*>(rows.row(0)), bytes);
  return rows;
}

template <class Call> auto timed(const char* name, Call&& call) {
  const auto start = std::chrono::steady_clock::now();
  auto result = call();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::cout << name << ": " << seconds.count() << " s\n";
  return result;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw std::invalid_argument("usage: learn_and_code FILE FEATURES ATOMS NONZEROS");
  const sl::Matrix<float> signals = read_rows(argv[1], std::stol(argv[2]));
  const sl::KsvdOptions learning{std::stol(argv[3]), std::stol(argv[4])};

  const auto atoms = timed("10 passes of K-SVD", [&] {
    const auto learner = sl::make_ksvd(signals.view(), learning);
    for (int pass = 0; pass < 10; ++pass) learner->step();
    return sl::Matrix<float>(learner->state().atoms.view());
  });

  const auto dictionary = sl::prepare(atoms.view());
  sl::OmpOptions omp;
  omp.n_nonzero = learning.n_nonzero;
  const auto errors = timed("OMP", [&] { return dictionary->omp(signals.view(), omp).error; });
  sl::LassoOptions lasso;
  lasso.alpha = 0.1;
  timed("lasso", [&] { return dictionary->lasso(signals.view(), lasso); });

  const double total = std::accumulate(errors.begin(), errors.end(), 0.0);
  std::cout << "mean error of OMP: " << total / double(signals.rows) << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
