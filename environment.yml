# conda env create -f environment.yml && conda activate convlab && convlab start
name: convlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - huggingface_hub>=0.34
  - ipywidgets>=7.7
  - jupyterlab>=4.2
  - matplotlib-base>=3.9
  - ml_dtypes>=0.5
  - nbformat>=5.10
  - numba>=0.61
  - numpy>=2.0,<2.5  # numba-cuda 0.30 calls np.row_stack, which NumPy 2.5 removed
  - pillow>=10.3
  - psutil>=5.9
  - safetensors>=0.4.3
  - tqdm>=4.66
  - mpi4py>=4.0
  - hypothesis>=6.100
  - nbval>=0.11
  - pytest>=8.3
  - pytest-xdist>=3.6
  # These install with or without a GPU, but do not exist for a Mac: there, delete the GPU lines.
  - cupy>=14.0  # GPU
  - cuda-nvcc-impl  # GPU: NVVM, which compiles Numba's kernels
  - cuda-cccl  # GPU
  - cuda-nvrtc  # GPU: compiles CUDA C++, for a card or for the simulator
  - cuda-cudart-dev  # GPU: its headers
  - cuda-pathfinder>=1.4  # GPU
  - cuda-core>=1.0  # GPU: pip's would not match conda's cuda-bindings
  - pip
  - pip:
      - numba-cuda>=0.30; sys_platform != "darwin"  # conda-forge's can lag far behind
      - ziglang>=0.17,<0.18; sys_platform == "darwin"  # a Mac's compiler for CUDA C++
      - --editable .
