"""Why rows got their scores, and which columns matter."""

from rareclass._inspection.explain.explanation import Explanation, Reason
from rareclass._inspection.explain.importance import Importance, importance_by_round
from rareclass._inspection.explain.rounds import can_explain
from rareclass._inspection.explain.run import explain

__all__ = ["Explanation", "Importance", "Reason", "can_explain", "explain", "importance_by_round"]
