"""Turn covariates into points whose Euclidean distance is the chosen one."""
