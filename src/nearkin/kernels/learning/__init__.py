"""The loops behind the learned metric."""
