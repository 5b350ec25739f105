site_name: segtrust
site_description: Which pixels, segments and frames of a semantic segmentation to trust
site_dir: build/site
strict: true
use_directory_urls: false  # So that the site also opens from a disk.
exclude_docs: |
  *.py
  __pycache__/
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css: [site.css]
validation:
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
hooks: [docs/hooks.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            inherited_members: true

# docs/hooks.py adds index.md and api.md, and lists any page that is missing here under "More".
nav:
  - Start: index.md
  - Walk-throughs:
      - Driving: walk-driving.md
      - nnU-Net: walk-nnunet.md
      - Aerial tiles: walk-aerial.md
  - Using it:
      - check.md
      - reading.md
      - opinions.md
      - review.md
      - labelling.md
      - decisions.md
      - audit.md
      - networks.md
      - batches.md
      - formats.md
      - cluster.md
  - Studying it:
      - evaluation.md
      - pixels.md
      - models.md
  - Look-up:
      - glossary.md
      - reference.md
      - api.md
      - methods.md
      - promises.md
      - accuracy.md
      - benchmarks.md
      - reproduction.md
      - architecture.md
      - CHANGELOG.md
