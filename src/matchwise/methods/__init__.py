"""Matching methods. Each gives a ``Design``."""
