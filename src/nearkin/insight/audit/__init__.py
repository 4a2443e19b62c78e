"""The audit: the rows of a table that deserve a second look.

`auditing` runs the checks in `targets` and `outliers`, and `findings` is what they report.
"""
