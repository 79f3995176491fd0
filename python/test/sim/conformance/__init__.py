"""Small kernels whose results are compared between the simulator and a card."""
