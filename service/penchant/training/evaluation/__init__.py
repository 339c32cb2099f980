"""How good a model is: exact measures, thresholds, the release check and the report."""
