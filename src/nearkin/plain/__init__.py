"""The model behind the plain estimators: encoded rows, their index, and the answers from them."""
