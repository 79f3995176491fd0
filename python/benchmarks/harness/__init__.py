"""How a candidate is compiled, checked and timed."""
