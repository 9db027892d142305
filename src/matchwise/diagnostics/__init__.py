"""Balance, the frontier, and comparing designs. Nothing here reads an outcome."""
