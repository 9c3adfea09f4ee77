"""A SIPTS in users' own code. Each module imports its framework itself, so that none is needed for the others."""
