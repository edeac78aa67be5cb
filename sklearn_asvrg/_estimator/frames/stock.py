"""An `Encoding` as scikit-learn's own fitted transformers, for `to_sklearn`."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

from .encoding import Encoding, missing_label


def with_columns_of(estimator: Any, model: Any) -> Any:
    """Let scikit-learn's `model`, which has the estimator's weights, read X as the estimator does.

    Return the model, or a `Pipeline` if the estimator encodes X.
    """
    names, encoding = getattr(estimator, "feature_names_in_", None), estimator._encoding
    if hasattr(estimator, "n_features_in_"):
        model.n_features_in_ = estimator._n_encoded
    if encoding is None or not encoding.adds_columns:
        _set_names(model, names)
        return model
    return Pipeline([("encoder", _transformer(encoding, names)), ("model", model)])


def _transformer(encoding: Encoding, names: np.ndarray | None) -> Any:
    rows = _example_rows(encoding)
    imputer = SimpleImputer(strategy="median", add_indicator=len(encoding.flagged) > 0)
    if not encoding.levels:
        imputer.set_output(transform="default").fit(rows.astype(float))
        _set_names(imputer, names)
        return imputer

    numeric, categorical = encoding.numeric.tolist(), list(encoding.levels)
    parts = [("categories", _one_hot(encoding), categorical)]
    if numeric:
        fills = encoding.fillable is None or len(encoding.fillable) > 0
        parts.insert(0, ("numbers", imputer if fills else "passthrough", numeric))
    threshold = 1.0 if encoding.sparse else 0.0
    transformer = ColumnTransformer(
        parts, sparse_threshold=threshold, verbose_feature_names_out=False
    )
    transformer.set_output(transform="default").fit(rows)
    _set_names(transformer, names)
    for _, part, positions in transformer.transformers_:
        first_step = part[0] if isinstance(part, Pipeline) else part
        _set_names(first_step, None if names is None else names[positions])

    _set_categories(transformer.named_transformers_["categories"], encoding)
    return transformer


def _example_rows(encoding: Encoding) -> np.ndarray:
    """Return two rows from which the transformers learn the medians and the flags."""
    rows, numeric = np.zeros((2, encoding.n_columns), object), encoding.numeric
    rows[:, numeric[list(encoding.medians)]] = list(encoding.medians.values())
    rows[1, numeric[encoding.flagged]] = np.nan
    for position, levels in encoding.levels.items():
        rows[0, position] = rows[1, position] = next(iter(levels))
    return rows


def _one_hot(encoding: Encoding) -> Any:
    categories = [
        np.fromiter((np.nan if level is None else level for level in levels), object)
        for levels in encoding.levels.values()
    ]
    encoder = OneHotEncoder(categories=categories, handle_unknown="ignore")
    if not any(None in levels for levels in encoding.levels.values()):
        return encoder
    # To the encoder None, NaN and NA are three levels, so imputers make them one.
    markers = [np.nan, None]
    if encoding.library == "pandas":
        import pandas

        markers = [pandas.NA]  # With this one an imputer finds all three.
    fill = {"strategy": "constant", "fill_value": np.nan, "keep_empty_features": True}
    imputers = [SimpleImputer(missing_values=marker, **fill) for marker in markers]
    return make_pipeline(*imputers, encoder)


def _set_categories(fitted: Any, encoding: Encoding) -> None:
    """Restate the categories of what `_one_hot` made, in the form that its methods can use."""
    if isinstance(fitted, OneHotEncoder):  # It cannot look a column of numbers up among objects.
        fitted.categories_ = [
            np.array(levels.tolist()) if isinstance(levels[0], Real) else levels
            for levels in fitted.categories_
        ]
        return
    # An imputer gives no name to a column that it fills with NaN.
    *imputers, encoder = fitted.named_steps.values()
    for at, levels in enumerate(encoding.levels.values()):
        for imputer in imputers:
            imputer.statistics_[at] = missing_label(levels)
        if None in levels:
            encoder.categories_[at][-1] = missing_label(levels)


def _set_names(step: Any, names: np.ndarray | None) -> None:
    if names is not None:
        step.feature_names_in_ = names.copy()
