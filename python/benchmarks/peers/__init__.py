"""What Quartile is compared with."""
