// Prints the best time of one job through the C++ interface.
// Usage: timer JOB DTYPE THREADS ROUNDS [NUMBER...], in a folder whose files 0, 1, ... each hold a
// matrix as doubles: its rows, its columns and its values.
#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <map>
#include <sparselens/sparselens.hpp>

namespace sl = sparselens;

namespace {

template <class T> std::vector<sl::Matrix<T>> read_matrices() {
  std::vector<sl::Matrix<T>> found;
  while (std::ifstream file{std::to_string(found.size()), std::ios::binary}) {
    double shape[2];
    file.read(reinterpret_cast<char*>(shape), sizeof shape);
    sl::Matrix<double> values{sl::Index(shape[0]), sl::Index(shape[1])};
    file.read(reinterpret_cast<char*>(values.row(0)), values.values.size() * sizeof(double));
    found.emplace_back(values.view());
  }
  return found;
}

template <class T>
double best_time(const std::string& job, int rounds, const std::vector<double>& numbers) {
  const auto own = read_matrices<T>();
  const auto floats = read_matrices<float>();
  const auto doubles = read_matrices<double>();
  const auto m = [&](int k) { return own.at(k).view(); };
  const auto f = [&](int k) { return floats.at(k).view(); };
  const auto n = [&](int k) { return sl::Index(numbers.at(k)); };
  const auto from_atoms = [&](int k) { return sl::LearnerState{0, doubles.at(k), {}, {}, {}}; };
  const auto steps = [&](const auto& learner) {
    for (sl::Index step = 0; step < n(0); ++step) learner->step();
  };
  // What Python also makes only once.
  std::unique_ptr<sl::Learner> dlis;
  std::unique_ptr<sl::AnchoredMap> map;
  std::unique_ptr<sl::SparsePrior> prior;
  if (job == "dlis") {
    sl::DlisOptions options;
    options.n_atoms = m(2).rows;
    options.snr = numbers.at(0);
    dlis = sl::make_dlis(m(0), doubles.at(1).view(), options, from_atoms(2));
  }
  if (job == "anchored") map = sl::make_anchored_map({f(1), f(2), f(3), f(4), true});
  if (job == "prior")
    prior = sl::make_sparse_prior({n(0), n(1), n(2), f(1), f(2), f(3), f(4), f(5)});

  const std::map<std::string, std::function<void()>> jobs{
      {"lasso",
       [&] {
         sl::LassoOptions options;
         options.alpha = numbers.at(0);
         sl::lasso(m(0), m(1), options);
       }},
      {"omp",
       [&] {
         sl::OmpOptions options;
         options.n_nonzero = n(0);
         options.rule = n(1) ? sl::OmpRule::forward : sl::OmpRule::correlation;
         sl::omp(m(0), m(1), options);
       }},
      {"quantised", [&] { sl::prepare(m(2))->recover_quantised(m(0), m(1), n(0)); }},
      {"ksvd", [&] { steps(sl::make_ksvd(m(0), {m(1).rows, n(1)}, from_atoms(1))); }},
      {"online", [&] { steps(sl::make_online(m(0), {n(1), numbers.at(2)})); }},
      {"coupled",
       [&] {
         steps(sl::make_coupled(m(0), m(1), {m(2).rows}, {doubles.at(2), doubles.at(3), {}}));
       }},
      {"dlis", [&] { dlis->step(); }},
      {"conv", [&] { sl::conv_lasso<T>({m(0)}, m(1), n(0), {numbers.at(1), true}); }},
      {"anchored", [&] { map->apply(f(0), n(0)); }},
      {"prior",
       [&] {
         sl::Matrix<float> estimate(f(0)), zeros(f(0).rows, f(0).cols);
         const auto run = prior->start(1, estimate.rows, estimate.cols);
         for (sl::Index stage = 0; stage < n(1); ++stage)
           run->improve(estimate.row(0), zeros.row(0), zeros.row(0));
       }},
      {"patches", [&] {
         const sl::PatchGrid grid({m(0).rows, m(0).cols, 1}, {8, 8, 1}, {1, 1, 1});
         sl::Matrix<T> sums(m(0).rows, m(0).cols), batch(4096, 64);
         for (sl::Index first = 0; first < grid.count(); first += batch.rows) {
           const sl::Index count = std::min(batch.rows, grid.count() - first);
           grid.extract(m(0).data, first, count, batch.row(0));
           grid.accumulate<T>({batch.row(0), count, 64}, first, sums.row(0));
         }
         grid.average(sums.row(0));
       }}};

  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int round = 0; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    jobs.at(job)();
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  sl::set_default_threads(std::stoi(words.at(3)));
  std::vector<double> numbers;
  for (int k = 5; k < argc; ++k) numbers.push_back(std::stod(words[k]));
  const auto timed = words[2] == "float32" ? best_time<float> : best_time<double>;
  std::cout << timed(words[1], std::stoi(words.at(4)), numbers) << '\n';
}
