"""The estimators with scikit-learn's interfaces, as thin layers over the `plain` package.

`base` holds the model, `queries` adds the methods that list neighbours, and `supervised` adds the
vote. The public classes combine these and declare their `parameters`.
"""
