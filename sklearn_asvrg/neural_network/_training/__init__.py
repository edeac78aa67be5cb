"""A network's training, from the estimator's settings and rows to the solvers and back to weights.

| module | job |
|---|---|
| `estimator` | the estimators' `fit`: warm starts, validation rows, progress and warnings |
| `fit` | one call's ensembles, their penalties, and the fitted attributes that they give |
| `architecture` | which model the settings and the rows ask for |
| `methods` | what differs between ASVRG and L-CommDir |
| `rows` | the rows on their workers, and the objectives that they give |
"""
