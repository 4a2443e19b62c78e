"""Text as numbers: a tokeniser, TF-IDF, and the vocabulary that a text column learns."""
