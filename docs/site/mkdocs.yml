# scripts/docs.sh gathers the pages, and then runs MkDocs on this.
site_name: ebb
docs_dir: ../../build/site-pages
site_dir: ../../build/site
use_directory_urls: false

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy, search.highlight]
plugins: [search]
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: |
  data/
  third_party/

nav:
  - Overview: README.md
  - Start:
      - docs/getting-started.md
      - docs/installing.md
      - docs/from-pytorch-and-flux.md
  - Train a network:
      - docs/layers.md
      - docs/fit.md
      - docs/training.md
      - docs/parameters.md
      - docs/convolutions.md
      - docs/embeddings.md
      - docs/attention.md
      - docs/recurrent.md
      - docs/precision.md
      - docs/distributed.md
  - Read data:
      - docs/data.md
      - docs/images-and-batches.md
  - Tune a language model:
      - docs/pretrained.md
      - docs/tokenizers.md
  - Ship a model:
      - docs/checkpoints.md
      - docs/serving.md
      - docs/onnx.md
  - Differentiate any code:
      - docs/tensors.md
      - docs/derivatives.md
      - docs/linear-algebra.md
      - docs/solvers.md
      - docs/compile.md
  - Bayesian models:
      - docs/distributions.md
      - docs/inference.md
  - Look up:
      - docs/reference.md
      - Signatures: api/namespaceebb.html
      - docs/performance.md
      - CHANGELOG.md
  - Work on ebb:
      - docs/architecture.md
      - docs/contributing.md
