"""Explanations: the training rows and the columns behind a prediction.

A model hands over its rows and votes in the form that `protocols` describes. `votes` turns them
into the plain data of `answers`, and for an Auto model `reasons` adds what each column is worth. To
show an answer, `wording` writes its sentences, `sheet` arranges them with its tables, and
`rendering` draws that in a terminal or a page. `result` is what the user gets.
"""
