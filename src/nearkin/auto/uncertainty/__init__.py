"""How far an answer can be trusted: calibration, guessed cells and far rows."""
