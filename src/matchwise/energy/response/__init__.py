"""Demand-response impacts from interval meters."""
