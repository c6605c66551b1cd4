"""What users would otherwise train: one booster on all rows."""

import numpy as np
from sklearn.model_selection import train_test_split


def with_plain_columns(X):
    """Datetimes as seconds, since no peer takes them."""
    if not hasattr(X, "select_dtypes"):
        return X
    dates = X.select_dtypes(["datetime", "datetimetz"])
    return X.assign(**{name: X[name].dt.as_unit("s").astype("int64") for name in dates})


def with_codes(X):
    """A frame of numbers alone."""
    texts = X.select_dtypes(["category", "str"])
    codes = {name: X[name].astype("category").cat.codes for name in texts}
    return with_plain_columns(X).assign(**codes)


class LightGBM:
    """Stopped early on a fifth of the rows, and then fitted on all of them.

    That is the latest fifth, if the rows are `in_order` of time.
    """

    def __init__(self, seed, threads, in_order=False):
        self.seed = seed
        self.in_order = in_order
        self.settings = {
            "learning_rate": 0.04,
            "num_leaves": 31,
            "colsample_bytree": 0.6,
            "subsample": 0.8,
            "subsample_freq": 1,
            "reg_lambda": 5,
            "random_state": seed,
            "n_jobs": threads,
            "verbose": -1,
        }

    def fit(self, X, y):
        import lightgbm

        X = with_plain_columns(X)
        how = {"shuffle": False} if self.in_order else {"stratify": y, "random_state": self.seed}
        X_fit, X_stop, y_fit, y_stop = train_test_split(X, y, test_size=0.2, **how)
        trial = lightgbm.LGBMClassifier(n_estimators=2000, **self.settings)
        stopping = lightgbm.early_stopping(50, verbose=False)
        trial.fit(X_fit, y_fit, eval_X=X_stop, eval_y=y_stop, callbacks=[stopping])
        self.model = lightgbm.LGBMClassifier(n_estimators=trial.best_iteration_, **self.settings)
        self.model.fit(X, y)
        return self

    def predict_proba(self, X):
        return self.model.predict_proba(with_plain_columns(X))


class CatBoost:
    """Its defaults. It wants its categories named, and none missing."""

    def __init__(self, seed, threads):
        from catboost import CatBoostClassifier

        self.model = CatBoostClassifier(
            random_seed=seed, thread_count=threads, verbose=False, allow_writing_files=False
        )

    def fit(self, X, y):
        self.categories = list(X.select_dtypes("category"))
        self.model.fit(self._prepared(X), y, cat_features=self.categories)
        return self

    def predict_proba(self, X):
        return self.model.predict_proba(self._prepared(X))

    def _prepared(self, X):
        codes = {name: X[name].cat.codes.astype(np.int32) for name in self.categories}
        return with_plain_columns(X).assign(**codes)


class XGBoost:
    """`XGBClassifier()`."""

    def __init__(self, seed, threads):
        from xgboost import XGBClassifier

        self.model = XGBClassifier(enable_categorical=True, random_state=seed, n_jobs=threads)

    def fit(self, X, y):
        self.model.fit(with_plain_columns(X), y)
        return self

    def predict_proba(self, X):
        return self.model.predict_proba(with_plain_columns(X))
