"""`scripts/gpu-check`: holds the CUDA engine to PyTorch, in accuracy and in speed."""
