"""What is measured: the shapes, the operands, and the candidates that compete on them."""
