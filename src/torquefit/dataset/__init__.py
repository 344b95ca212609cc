"""Datasets of episodes."""
