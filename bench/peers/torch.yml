# With the compiler that torch.compile needs.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.13.0
  - libtorch=2.13.0=cpu_mkl*
  - numpy=2.5
  - transformers=5
  - peft
  - gxx=16.2
