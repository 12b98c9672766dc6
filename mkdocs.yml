site_name: rhmm
site_description: Hidden Markov models with controls and autoregression

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Overview: index.md
  - Installing: installing.md
  - Which model: choosing.md
  - Tutorials:
      - tutorials/switching-regression.md
      - tutorials/autoregressive.md
      - tutorials/input-output.md
      - tutorials/animal-movement.md
      - tutorials/own-model.md
      - tutorials/large-data.md
  - Guides:
      - tables.md
      - conventions.md
      - search.md
      - fitted-model.md
      - reports.md
      - gaps.md
      - subjects.md
      - posterior.md
      - migrating.md
      - troubleshooting.md
  - Reference:
      - api.md
      - formulas.md
      - file-format.md
      - limits.md
      - benchmarks.md
      - architecture.md
      - recursions.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_options: { warnings: false }
            docstring_section_style: list
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
