"""The estimator's settings, and its fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from sklearn.base import ClassifierMixin

from rareclass._core.messages import check_choice
from rareclass._core.progress import Verbose
from rareclass._costs.costs import Costs
from rareclass._ensemble.deciding import Deciding
from rareclass._ensemble.explaining import Explaining
from rareclass._ensemble.monitoring import Monitoring
from rareclass._ensemble.parameters import Parameters
from rareclass._ensemble.saving import Saving
from rareclass._ensemble.scoring import Scoring
from rareclass._fit.config import FitConfig
from rareclass._fit.run import fit_model
from rareclass._sources.arguments import Data
from rareclass._sweep.bands import Bands
from rareclass._sweep.objective import Rule


class RareClassEnsemble(
    Deciding, ClassifierMixin, Scoring, Explaining, Monitoring, Saving, Parameters
):
    """An ensemble of models trained on downsamples, with a calibrated, tuned threshold.

    Each round trains on every row of the rare class and a fresh draw from the other. The rounds'
    mean score is calibrated, and the threshold chosen, on cross-fit scores: each training row is
    scored by extra rounds that never saw it. After a fit, `plan_` says what each "auto" became.

    Parameters
    ----------
    estimator : str, classifier or list
        The rounds' learner: "xgboost"; "native", a much faster version of its algorithm;
        "logistic"; "forest"; "tree"; or any classifier object. With a list, each member is trained
        in every round. "auto" is "native" on a CPU, unless a setting needs XGBoost, and "xgboost"
        on a GPU.
    n_estimators : int or "auto"
        The number of rounds. "auto" is 3 or 4 hard rounds, or 25 of any other kind.
    estimator_params : dict, optional
        Settings for the learner, such as ``{"max_depth": 4}``. With a list, keyed by learner.
        What is given here is never tuned. A search reaches one as ``estimator_params__max_depth``.
    sampler : "auto", "uniform", "hard", None or an object with fit_resample
        How the larger class is drawn. "uniform" is the textbook recipe, "hard" goes by a pilot's
        score, and None takes all rows. "auto" draws hard rows, and shares the rounds among a few
        settings of the trees by their cross-fit loss. That needs a named booster and a fitted
        calibration; without them it is "uniform".
    sampling_strategy : float or "auto"
        Rows of the smaller class per row of the larger in a round; 0.2 means 1:5. "auto" is 1:1
        for uniform rounds. For hard ones it is from 1:5 to 1:50, by the size of the smaller class.
    class_weight : dict, Costs or "costs", optional
        Weights for training only. "costs" takes those passed to `fit`, which may differ by row.
    calibration : "sigmoid", "isotonic", "prior" or None
        A curve fitted to the cross-fit scores; the closed-form correction for the sampling; or
        the mean score itself.
    threshold : float, str, callable, Costs or Objective
        The probability from which to flag, or a goal to tune that for, as in `Sweep.best`.
        With costs that name a column, each row gets the decision of least expected loss.
    bands : Bands, optional
        Cutoffs on that probability, for `predict_band`.
    cv : int, splitter or list of (train, test)
        The cross-fit splits. A number gives folds that share out each class, and keep together
        neighbours, copies, groups and stretches of time. Unused if neither the calibration nor
        the threshold needs cross-fit scores.
    pos_label : label, optional
        The event. By default 1 for 0/1, -1/1 and boolean labels, and otherwise the label that
        is rarer by weight. If 1 is plainly the commoner, it must be named.
    categorical_features : list of names or positions, optional
        Columns of numbers that are codes or identifiers, and not quantities. Columns of text, and
        those with a categorical type, need not be listed, nor need integers whose levels differ
        clearly in risk.
    ignore : list of names or positions, optional
        Columns to leave out of the fit, of `drift` and of what scoring requires.
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where to run. "auto" goes where the data is. Results always go where `X` is.
    random_state : int, optional
        One seed gives one model, whatever `n_jobs` is.
    verbose : "auto" or bool
        Whether to show progress bars. "auto" shows them for long work in a terminal or notebook.
    n_jobs : int, optional
        Threads to use. By default, every core that the process may use.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(5000, 4))
    >>> y = np.where(X[:, 0] + X[:, 1] > 3, "fraud", "ok")
    >>> model = RareClassEnsemble(random_state=0).fit(X, y)
    >>> model.predict([[2.5, 2.5, 0, 0], [0, 0, 0, 0]]).tolist()
    ['fraud', 'ok']
    """

    def __init__(
        self,
        estimator: Any = "auto",
        *,
        n_estimators: int | str = "auto",
        estimator_params: Mapping[str, Any] | None = None,
        sampler: Any = "auto",
        sampling_strategy: float | str = "auto",
        class_weight: Any = None,
        calibration: str | None = "sigmoid",
        threshold: Rule = "f1",
        bands: Bands | None = None,
        cv: Any = 5,
        pos_label: Any = None,
        categorical_features: Any = None,
        ignore: Any = None,
        device: str = "auto",
        random_state: Any = None,
        verbose: Verbose = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.estimator_params = estimator_params
        self.sampler = sampler
        self.sampling_strategy = sampling_strategy
        self.class_weight = class_weight
        self.calibration = calibration
        self.threshold = threshold
        self.bands = bands
        self.cv = cv
        self.pos_label = pos_label
        self.categorical_features = categorical_features
        self.ignore = ignore
        self.device = device
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        costs: Costs | None = None,
        time: Any = None,
        label_delay: Any = None,
    ) -> Self:
        """Train the rounds, calibrate them and choose the threshold.

        Parameters
        ----------
        X : table, array or path
            Numbers, booleans, text, categories and times, with or without missing values: a NumPy,
            SciPy or CuPy array; a pandas, polars, Arrow, cuDF or Dask table; or, read a part at a
            time, a Parquet file or folder, a pyarrow dataset or a polars LazyFrame.
        y : array, series or str
            Two distinct labels, or the column of `X` that holds them, which is then no feature.
        sample_weight : array, series or str, optional
            Followed through training, calibration and tuning. Rows of weight 0 are left out.
        groups : array, series or str, optional
            Rows of one group stay on one side of every cross-fit split.
        costs : Costs, optional
            Fixed or per row, for ``threshold="cost"`` or ``class_weight="costs"``.
        time : array, series or str, optional
            When each row happened, as datetimes or numbers. Each fold is then a stretch of time,
            and no round learns from the clock's position, which later rows will not share. By
            default, a column of times that the rows are sorted by.
        label_delay : str, timedelta or number, optional
            How long after a row its label is known, such as "7D". Identifiers' rates are then as
            late in training and in `validation_` as they will be in service.

        Returns
        -------
        RareClassEnsemble
            This model, fitted.
        """
        data = Data(X, y, sample_weight, groups, costs, time)
        check_choice("verbose", self.verbose, ("auto", True, False))
        config = FitConfig.read(self.get_params(deep=False) | {"label_delay": label_delay}, data)
        self._state = fit_model(config, data, self._runtime)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
