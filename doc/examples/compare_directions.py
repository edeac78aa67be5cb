"""Plot how fast each choice of `directions` converges on the handwritten digits.

The data is the optical digits of Alpaydin and Kaynak, from scikit-learn.
It needs `pip install "sklearn_asvrg[plot]"`.
"""

from matplotlib import pyplot
from sklearn.datasets import load_digits

from sklearn_asvrg import ConvergenceDisplay, LogisticRegressionCommDir, MLPClassifierCommDir

X, y = load_digits(return_X_y=True)
figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")

names = ["auto", "bfgs", "step"]
linear = [LogisticRegressionCommDir(C=0.01, directions=name).fit(X, y) for name in names]
ConvergenceDisplay.from_estimators(linear, names=names, x="passes", y="excess", ax=left)
left.set_title("Logistic regression")

names = ["auto", "gauss-newton"]
networks = [MLPClassifierCommDir(directions=name, random_state=0).fit(X, y) for name in names]
ConvergenceDisplay.from_estimators(networks, names=names, ax=right)
right.set_title("A network with 100 hidden units")

figure.savefig("directions.png")
score = min(model.score(X, y) for model in linear + networks)
print(f"Wrote directions.png. Every model gets at least {score:.1%} of its training rows right.")
