"""Families of simulated robots, and Transformers that estimate their parameters."""
