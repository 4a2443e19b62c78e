"""From a table to a fitted model: reading it, and making every choice."""
