"""Priors: what pictures look like, in the form of denoisers."""
