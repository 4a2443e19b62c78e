"""scikit-learn's interfaces over the plain model."""
