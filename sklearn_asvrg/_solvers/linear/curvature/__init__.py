"""The Hessian of a linear model, in the parts that a fit can afford."""
