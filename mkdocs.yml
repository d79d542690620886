site_name: abline
theme:
  name: readthedocs
  highlightjs: false
extra_css: [tables.css]
extra_javascript: [tables.js]
exclude_docs: "*.py"
markdown_extensions: [tables, fenced_code]
plugins:
  - search: {min_search_length: 2}
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            docstring_section_style: list
            docstring_options: {warnings: false}
nav:
  - index.md
  - tutorial.md
  - choosing.md
  - Basics: [formulas.md, linear.md, standard-errors.md, diagnosis.md, plots.md, effects.md, tables.md, files.md, large-data.md, command-line.md]
  - More models: [glm.md, categories.md, zeros.md, panels.md, instruments.md, robust.md, ridge.md, lasso.md, nonlinear.md, gls.md, mixed.md, generalised-mixed.md, sem.md, lines.md, smoothers.md, trees.md]
  - Workflows: [exploring.md, transformations.md, comparing.md, missing.md, correlation.md, copulas.md, saved-models.md, ecosystem.md]
  - Look-up: [reference.md, from-r.md, limits.md, performance.md, architecture.md]
