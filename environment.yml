# From the root of the checkout: conda env create -f environment.yml
name: atari-empi
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .
