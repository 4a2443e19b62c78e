"""Cross-validation: which rows are held out together, and scores with confidence intervals.

- `duplicates` finds equal rows, and gives the rows an order that depends only on their contents.
- `structure` finds the columns that give a table's time and its subjects.
- `plan` splits the rows into folds: at random, by subject, or forward in time.
- `scores` computes accuracy and R², with intervals that allow for dependent rows.
"""
