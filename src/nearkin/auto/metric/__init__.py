"""Stage 3: a learned distance between rows, under which neighbours predict each other.

The method is neighbourhood components analysis (NCA): gradient descent on the loss of predicting
each row from its nearest others. It is run several times, and each result is a *member* of an
ensemble.

- `inputs` are what a member may weigh: features, target encodings and the additive model's output.
- `embedding` places rows in a member's space, and in the mean of the members' spaces.
- `parameters` are the free numbers behind a member, with Adam's steps on them.
- `nca` is the loss, its gradient, and the descent.
"""
