"""The compiled inner loops of the Auto model, whose formulas are in docs/auto.md.

- `lookup` computes features from encoded rows, and finds their positions among the knots.
- `backfit` fits and evaluates the additive model (GAM), and `pairs` screens interactions for it.
- `warp` embeds rows in the space of a learned metric.
- `local_fit` predicts from a query's neighbours, by a softmax vote and kernel ridge regression.
- `local_gradient` differentiates that prediction, and `stepping` takes Adam's step.
- `smoothing` is exponential smoothing, for the past of later rows.
- `float_lanes` is the SIMD type that they compute with.

The kernels allocate nothing (`_nrt=False` turns off Numba's runtime), so the caller passes in every
output and work array. A name `grad_x` is the gradient of the loss with respect to `x`.
"""
