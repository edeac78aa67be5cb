"""Diagnose breast tumours from a table of unscaled measurements, with C chosen by cross-validation.

The data is the Wisconsin diagnostic set of Wolberg, Street and Mangasarian, from scikit-learn.
"""

import joblib
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from sklearn_asvrg import LogisticRegressionCommDirCV

table, benign = load_breast_cancer(return_X_y=True, as_frame=True)
diagnosis = benign.map({0: "malignant", 1: "benign"})
train, test, y_train, y_test = train_test_split(table, diagnosis, stratify=benign, random_state=0)

model = LogisticRegressionCommDirCV(class_weight="balanced").fit(train, y_train)
score = roc_auc_score(y_test, model.decision_function(test))
print(f"C = {model.C_:.3g}, area under the held-out ROC curve = {score:.3f}")

effects = pd.Series(model.coef_[0], model.feature_names_in_) * train.std()
print(f"Log-odds of {model.classes_[1]} for one standard deviation more:")
print(effects.sort_values(key=abs, ascending=False).head().round(2).to_string())

joblib.dump(model, "tumours.joblib")
