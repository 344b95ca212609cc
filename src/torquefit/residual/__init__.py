"""Learns what the physical model leaves over, as formulas or as a network."""
