"""Finding the integers that are identifiers too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rareclass._feature_search.columns import as_identifier
from rareclass._feature_search.integers import IntegerCandidate
from rareclass._feature_search.judged_rows import JudgedRows
from rareclass._feature_search.out_of_fold import CountedFeature, OutOfFoldEncoder
from rareclass._feature_search.tally import LevelTally
from rareclass._feature_search.target_encoder import target_encoded
from rareclass._features.target_encodings import TargetEncoding
from rareclass._tables.columns import Kind


def with_integer_identifiers(
    encoder: OutOfFoldEncoder,
    candidates: Sequence[IntegerCandidate],
    judged: JudgedRows,
    of_columns: Mapping[int, LevelTally],
) -> tuple[OutOfFoldEncoder, dict[int, LevelTally]]:
    """The encoder with the rates of those that gain beside their size, and their tallies."""
    schema = encoder.schema
    tallies = {each: of_columns[each.column] for each in candidates}
    counted = {each: found for each in candidates if (found := target_encoded(tallies[each]))}
    contenders = [each.contender(counted[each], judged) for each in counted]
    winners = [list(counted)[j] for j in judged.gainful(contenders, len(contenders))]

    columns = list(schema.columns)
    added = []
    for winner in winners:
        columns[winner.column] = as_identifier(Kind.NUMBER, tallies[winner])
        levels = counted[winner]
        encoding = TargetEncoding(winner.column, levels.table(), levels.observed())
        added.append(CountedFeature(encoding, levels.by_subfold()))
    codes = {each.column for each in winners if each.is_only_a_code(judged)}
    encoder = encoder.without_features_of(codes).extended(columns, added)
    return encoder, {each.column: tallies[each] for each in winners}
