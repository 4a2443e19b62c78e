"""Judgements on a model or a table, as plain data.

`evaluation` scores a model, `audit` finds the rows that look wrong, and `imputation` fills a
table's gaps and says how well.
"""
