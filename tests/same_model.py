"""Whether two fits gave one model."""

from numpy.testing import assert_allclose, assert_array_equal


def assert_same_model(found, expected, X, rtol=0):
    """The rounds must have the same bits. Sums of fractions may be added in another order."""
    for own, other in zip(found.estimators_samples_, expected.estimators_samples_, strict=True):
        assert_array_equal(own, other, strict=True)
    assert_array_equal(found.mean_score(X), expected.mean_score(X))
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), rtol)
    assert_allclose(found.threshold_, expected.threshold_, rtol)
    assert_allclose(found.prevalence_, expected.prevalence_, rtol)
    if expected.validation_ is not None:
        assert_allclose(found.validation_.to_frame(), expected.validation_.to_frame(), rtol, rtol)
    if not rtol:
        assert found.drift(X).checks == expected.drift(X).checks
