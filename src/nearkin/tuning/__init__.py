"""Grid search that scores many settings from one neighbour search.

`search_cv` has the public class. `grid` groups the settings that can share work, `folds` runs them
on each fold, and `leave_out` runs all leave-one-out folds at once. `sweep` scores every k from one
search, `scorers` handles any other score, and `results` collects them.
"""
