"""The one vote: what rows cast, how distances weigh, and the tally."""
