"""Text as numbers: the terms of a cell, and a vocabulary that weighs them."""
