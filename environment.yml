# RAPIDS with rareclass. From a clone: conda env create -f environment.yml
# For CUDA 12, change cuda-version to 12.*.
name: rareclass
channels:
  - rapidsai
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - cuda-version=13.*
  - cuml=26.10
  - cudf=26.10
  - rapids-xgboost=26.10
  - cupy>=14.2
  - joblib
  - narwhals
  - scikit-learn
  - tqdm
  - cxx-compiler
  - pip
  - pip:
      - .
