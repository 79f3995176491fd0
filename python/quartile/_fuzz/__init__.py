"""Seeded random programs around dots, each with exactly one right result."""
