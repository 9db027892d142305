"""Energy-efficiency savings from bills."""
