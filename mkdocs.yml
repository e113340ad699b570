site_name: sparselens
site_dir: build/manual
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options: { warnings: true }
            heading_level: 3
            show_root_heading: true
            show_source: false
            members: false  # docs/api.md lists the public methods by name
nav:
  - Start: index.md
  - Jobs:
      - plenoptic.md
      - captures.md
      - fitting.md
      - light-field-tools.md
      - denoise.md
      - inpaint.md
      - deblur.md
      - upscale.md
      - enhance.md
      - fuse.md
      - spectral.md
      - demosaic.md
      - compress.md
      - classification.md
      - compare.md
  - Library:
      - coding.md
      - learning.md
      - restoration.md
      - pairs.md
      - cluster.md
      - migration.md
      - architecture.md
      - cpp.md
  - Reference:
      - glossary.md
      - api.md
      - files.md
      - models.md
      - speed.md
      - quality.md
