"""The vote, and scikit-learn's interfaces over tables and the search."""
