"""Read files and frames, check them, and turn them into arrays."""
