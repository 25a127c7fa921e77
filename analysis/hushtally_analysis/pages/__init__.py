"""The report, the dashboard, and the plots of a comparison."""
