"""Linear inverse problems: a data step and a learned prior, joined by one solver."""
