"""Estimates, variances, intervals and sensitivity."""
