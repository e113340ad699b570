"""The imaging jobs, each also a command."""
