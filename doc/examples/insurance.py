"""Model how often drivers claim, with each policy's exposure, and print the coefficients' errors.

The policies are generated here, so the true coefficients are known.
"""

import numpy as np
import pandas as pd

from sklearn_asvrg import LinearRegressorCommDir

rng, n_policies = np.random.default_rng(0), 50_000
policies = pd.DataFrame(
    {
        "age": rng.integers(18, 80, n_policies),
        "horsepower": rng.lognormal(4.7, 0.3, n_policies),
        "area": rng.choice(["city", "town", "village"], n_policies),
    }
)
years = rng.uniform(0.1, 1, n_policies)  # for how long each policy ran
by_area = policies["area"].map({"city": 0, "town": -0.2, "village": -0.5})
true_rates = np.exp(-1.5 - 0.015 * policies["age"] + 0.004 * policies["horsepower"] + by_area)
claims = rng.poisson(years * true_rates)

# Bounds of 0 and 0 make the city the level with which the others are compared.
reference = {"area_city": 0}
model = LinearRegressorCommDir(loss="poisson", C=np.inf, bounds=(reference, reference))
model.fit(policies, claims, offset=np.log(years))

table = model.summary(policies, claims, offset=np.log(years))
table["factor on the rate"] = np.exp(table["coef"])
print(table.round(4).to_string())

rates = model.predict(policies)  # With no offset, these are claims for one year.
score = np.corrcoef(rates, true_rates)[0, 1]
print(f"The fitted rates' correlation with the true ones is {score:.3f}.")
