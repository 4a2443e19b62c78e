site_name: nearkin
site_description: Predict from the most similar rows of a table.
theme: { name: readthedocs, highlightjs: false }

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            extensions: [.ci/live_docstrings.py]
            filters: ["!^_", "!_$"] # fitted attributes stand in the docstring of their class
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - tutorial.md
  - recipes.md
  - command-line.md
  - files.md
  - tables.md
  - auto.md
  - validation.md
  - forecasting.md
  - uncertainty.md
  - explaining.md
  - scoring.md
  - similar.md
  - linking.md
  - live.md
  - imputation.md
  - plots.md
  - scikit-learn.md
  - metrics.md
  - tuning.md
  - distributed.md
  - gpu.md
  - api.md
  - reference.md
  - measurements.md
  - limits.md
  - exactness.md
  - performance.md
  - model-format.md
  - architecture.md
