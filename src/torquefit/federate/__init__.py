"""One model from several sites, whose logs stay where they are."""
