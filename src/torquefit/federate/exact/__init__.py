"""Summaries that sites share, and their sum."""
