"""Kernels that the simulator's clock is fitted to and judged on."""
