"""The solvers. They know operators, noise models and priors only by their protocols."""
