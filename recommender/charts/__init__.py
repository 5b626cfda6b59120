"""Every chart in the admin, the reports and the benchmark, drawn by pygal as inline SVG."""
