# CmdStan 2.39 ships Stan Math's headers, and brings a compiler.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cmdstan=2.39.0
