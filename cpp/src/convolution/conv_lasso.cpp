#include "convolution/working_set.hpp"
#include "kernels.hpp"

namespace sparselens::detail {

template <class T>
ConvResult<T> conv_lasso(const ConvImage<T>& image, MatrixView<T> filters, Index filter_height,
                         const ConvOptions& options, const Execution& execution) {
  require_non_negative("tol", options.tol);
  require_positive("max_iter", options.max_iter);
  if (!(options.debias >= 0 && options.debias <= 1))
    refuse("debias must be from 0 to 1; got ", options.debias);
  ConvProblem<T> problem(image, filters, filter_height, options);
  Team team(execution.n_threads);
  WorkingSet<T> set(problem);
  ConvResult<T> result;
  if (options.solver == ConvSolver::working_set) {
    result.iterations = set.solve(options, true, execution);
  } else {
    const DenseSolution<T> solution = solve_densely(problem, options, execution);
    result.iterations = solution.iterations;
    set.adopt(solution.maps);
    set.solve(options, false, execution);
  }
  result.objective = set.certificate.objective;
  result.gap = set.certificate.gap;
  result.converged = is_settled(set.certificate, options);
  if (options.debias > 0) set.refit(1 - options.debias, execution);
  result.approximation = problem.cut(set.approximation());

  std::vector<typename WorkingSet<T>::Code> codes;
  set.for_each([&](const auto& code) { codes.push_back(code); });
  std::sort(codes.begin(), codes.end(),
            [](const auto& a, const auto& b) { return a.place() < b.place(); });
  CsrMatrix<T>& csr = result.codes;
  csr.rows = problem.rows * problem.cols;
  csr.cols = problem.count;
  csr.indptr.assign(csr.rows + 1, 0);
  for (const auto& code : codes) {
    ++csr.indptr[code.i * problem.cols + code.j + 1];
    csr.indices.push_back(code.k);
    csr.values.push_back(code.value);
  }
  std::partial_sum(csr.indptr.begin(), csr.indptr.end(), csr.indptr.begin());
  return result;
}

template decltype(conv_lasso<float>) conv_lasso<float>;
template decltype(conv_lasso<double>) conv_lasso<double>;

}  // namespace sparselens::detail
