"""On MPI and Dask a frame gives the columns, and the model, that it gives in one process."""

import dask.dataframe as dd
import numpy as np
import pytest
from loans import by_hand, declared, loans
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_asvrg import LogisticRegressionCommDir, MLPClassifierCommDir

FRAME, Y = loans()
ORDER = FRAME.sort_values("home").index  # so that no part has every level
FRAME, Y = FRAME.loc[ORDER].reset_index(drop=True), Y[ORDER]
MATRIX = by_hand(FRAME)
REFERENCE = LogisticRegressionCommDir().fit(MATRIX, Y)
PARTS = [slice(0), slice(100), slice(100, None)]


def fit_parts(ranks, model, frames):
    return ranks(3).attempt(lambda rank: model.fit(frames[rank], Y[PARTS[rank]]), seconds=60)


def test_ranks_join_their_categories(ranks):
    frames = [FRAME[part].astype({"home": "category"}) for part in PARTS]
    for fitted in fit_parts(ranks, LogisticRegressionCommDir(engine="mpi"), frames):
        assert_allclose(fitted.predict_proba(FRAME), REFERENCE.predict_proba(MATRIX), atol=1e-3)


def test_ranks_share_the_flag_of_a_gap_that_one_has(ranks):
    frame = declared(FRAME)
    frame.loc[:99, "debt"] = np.nan
    model = MLPClassifierCommDir((4,), random_state=0, engine="mpi")
    first, *others = fit_parts(ranks, model, [frame[part] for part in PARTS])
    assert first.encoded_feature_names_[2] == "missingindicator_debt"
    median = first.to_sklearn()[0]["numbers"].statistics_[0]
    assert median == pytest.approx(frame.debt.median(), abs=0.05)
    assert first.score(frame, Y) > 0.7
    for other in others:
        assert_array_equal(other.predict_proba(frame), first.predict_proba(frame))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (FRAME, "categories of the column 'home' declared"),
        (declared(FRAME).astype({"area": int}), "'area' of X holds categories in one part"),
    ],
)
def test_every_rank_hears_of_a_column_that_is_not_declared(ranks, last, message):
    frames = [declared(FRAME)[part] for part in PARTS[:2]] + [last[PARTS[2]]]
    for error in fit_parts(ranks, LogisticRegressionCommDir(engine="mpi"), frames):
        assert isinstance(error, ValueError)
        assert message in str(error)


@pytest.mark.parametrize("known", [True, False])
def test_a_dask_frame_with_categories(client, known):
    rows = dd.from_pandas(declared(FRAME) if known else FRAME, npartitions=6)
    rows = rows if known else rows.astype({"home": "category"})
    fitted = LogisticRegressionCommDir().fit(rows, Y)
    expected = REFERENCE.predict_proba(MATRIX)
    assert_allclose(fitted.predict_proba(rows).compute(), expected, atol=1e-3)
    assert fitted.score(rows, Y) == fitted.score(FRAME, Y)


def test_dask_predicts_on_strings_but_fits_only_on_declared_categories(client):
    rows, model = dd.from_pandas(FRAME, npartitions=3), LogisticRegressionCommDir()
    with pytest.raises(ValueError, match="categories of the column 'home' declared"):
        model.fit(rows, Y)
    assert_array_equal(model.fit(FRAME, Y).predict(rows).compute(), REFERENCE.predict(MATRIX))
