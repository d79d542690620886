"""Text, Markdown, LaTeX, JSON, plots and pages. This layer draws and computes no statistic."""
