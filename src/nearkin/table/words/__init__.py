"""Text as numbers: a tokeniser, and a vocabulary that weighs its terms by TF-IDF."""
