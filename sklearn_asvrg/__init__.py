"""Fast logistic regression and multilayer perceptrons for scikit-learn."""
