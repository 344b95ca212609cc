"""The rounds between real machines."""
