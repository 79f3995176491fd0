"""What the self-test and the random programs share: memory, references and processes."""
