"""Networks that sites train in rounds."""
