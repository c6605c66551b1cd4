"""Every kind of feature. One that is listed here can be saved, loaded and exported."""

from __future__ import annotations

from rareclass._features.against_usual import AgainstUsual
from rareclass._features.feature import Feature
from rareclass._features.plain import AlwaysMissing, Category, IsMissing, Number
from rareclass._features.target_encodings import PairEncoding, TargetEncoding
from rareclass._features.times import DayOfMonth, Hour, Month, TimeGap, TimeSteps, Weekday

KINDS: tuple[type[Feature], ...] = (
    Number,
    Category,
    IsMissing,
    AlwaysMissing,
    TimeSteps,
    TimeGap,
    Hour,
    Weekday,
    DayOfMonth,
    Month,
    TargetEncoding,
    PairEncoding,
    AgainstUsual,
)
