"""Terminal tables, HTML, plots and exports."""
