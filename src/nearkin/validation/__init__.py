"""Which rows judge which, and the scores that they give."""
