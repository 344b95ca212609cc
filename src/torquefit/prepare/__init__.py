"""The one way in: matches a log to a robot, applies the setup, checks it and resamples it."""
