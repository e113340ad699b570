"""Linear inverse problems. A job is an operator, a noise model and a prior: see `protocols`."""
