# On OpenBLAS, while pytorch.yml is on MKL: which is faster depends on the processor, so both take part.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.13.0=cpu_generic*
  - libblas=*=*openblas
  - libopenblas=*=openmp*
  - gxx=16.2
