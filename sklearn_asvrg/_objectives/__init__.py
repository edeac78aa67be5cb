"""One worker's rows and caches: loss, gradient and curvature."""
