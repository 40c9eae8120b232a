"""The short form expanded to ordinary clauses.

Every comparison, state and event in a rule becomes a helper fluent of the entity, which is true, false or, for lack of
a reading, neither. The rule itself is then interval algebra.
"""
