"""The learned metric, and the ensemble that votes under it."""
