# `mkdocs build` writes the site to build/site, and fails on a broken link. `mkdocs serve` shows it.
site_name: fastclf
site_dir: build/site
strict: true
theme: readthedocs
use_directory_urls: false
hooks: [.ci/site_pages.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions: [pymdownx.superfences]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            extensions: [".ci/site_pages.py:RuntimeDocstrings"]
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Start:
      - installing.md
      - guide.md
      - text.md
      - porting.md
      - differences.md
      - tables.md
      - capabilities.md
  - Models:
      - boosting.md
      - trees.md
      - logistic-regression.md
      - sgd.md
      - svm.md
      - neighbors.md
      - naive-bayes.md
      - discriminant-analysis.md
      - mlp.md
      - multiclass.md
  - Tools:
      - selection.md
      - evaluation.md
      - explaining.md
      - gallery.md
      - model-files.md
      - dask.md
  - Project:
      - performance.md
      - architecture.md
      - kernels.md
      - CHANGELOG.md
