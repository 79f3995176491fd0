"""PTX from Triton, nvcc and CUTLASS is known to be right, so the simulator must run it right."""
