# scripts/site builds it.
site_name: Tenon
docs_dir: !ENV [TENON_SITE_SOURCE, docs]
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]
plugins: [search]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Overview: README.md
  - Getting started:
      - docs/tutorial.md
      - docs/building.md
      - docs/from-pytorch.md
      - docs/examples.md
  - How to:
      - Import a model: docs/import.md
      - Train: docs/training.md
      - Work with parameters: docs/parameters.md
      - Train in several processes: docs/distributed.md
      - Serve: docs/serving.md
      - Generate text: docs/generating.md
      - Shrink the weights: docs/small-weights.md
      - Quantise to int8: docs/int8.md
      - Debug: docs/debugging.md
      - Add an op: docs/own-ops.md
      - Build faster: docs/compiled.md
      - Build for other targets: docs/targets.md
  - Reference:
      - docs/shapes.md
      - docs/tensors.md
      - docs/ops.md
      - docs/windows.md
      - docs/recurrent.md
      - docs/transformers.md
      - docs/models.md
      - docs/programs.md
      - docs/files.md
      - docs/import-ops.md
      - docs/cudnn.md
      - docs/cudnn-versions.md
      - All names: docs/reference.md
      - docs/compatibility.md
      - CHANGELOG.md
  - Design:
      - docs/design.md
      - docs/performance.md
      - docs/gpu-speed.md
      - docs/testing.md
