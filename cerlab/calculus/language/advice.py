"""What the user probably meant."""

from collections.abc import Iterable
from difflib import SequenceMatcher

from cerlab.calculus.language.terms import Place
from cerlab.core.errors import nearest

# Prolog's predicates that have no reading here, and what to write.
_INSTEAD = {
    "assert/1 asserta/1 assertz/1 retract/1 retractall/1 abolish/1 call/1 call/2 call/3 catch/3 consult/1 shell/1 "
    "shell/2 halt/0 halt/1 write/1 writeln/1 print/1 format/1 format/2 format/3 nl/0 see/1 tell/1 read/1 read_term/2 "
    "open/3 open/4 delete_file/1 nb_setval/2 nb_getval/2 b_setval/2 process_create/3 use_module/1": (
        "Rules cannot run code or touch files. Remove it."
    ),
    "setof/3 bagof/3": "Write findall(X, Goal, L), length(L, N) to count.",
    "append/3 nth0/3 nth1/3 msort/2 maplist/2 maplist/3 foldl/4 atom_concat/3 atom_length/2 sub_atom/5": (
        "Write it as a Python predicate: Rules(text, predicates=...)."
    ),
    "initiatedAt/2 initiatedAt/4 terminatedAt/2 terminatedAt/4 initiates/3 terminates/3 initially/1 fi/3": (
        "Write happensAt(start(F=V), T) or happensAt(end(F=V), T), or define an event that both rules use."
    ),
    "-/1": "Write \\+ for 'not'.",
    "var/1": "Every variable is bound by the time it is tested. Remove it.",
    "!/0": "A cut may stand at the top of a helper or a holdsFor rule. Write (Test -> Then ; Else).",
}
REFUSED = {predicate: advice for predicates, advice in _INSTEAD.items() for predicate in predicates.split()}


def comma_before(place: Place) -> str:
    """A sentence to put before a message, if the condition there looks like the clause after a rule's last comma."""
    lines = [line.split("%")[0].rstrip() for line in place.text.split("\n")[: place.line]]
    *earlier, own = [(number, line) for number, line in enumerate(lines, 1) if line] or [(0, "")]
    heads = [line for _, line in earlier if ":-" in line]
    if not heads or not earlier[-1][1].endswith(",") or not own[1].endswith("."):
        return ""
    is_outdented = place.column - 1 <= len(heads[-1]) - len(heads[-1].lstrip())
    return f"If this is a clause of its own, end line {earlier[-1][0]} with a full stop, not a comma. " * is_outdented


def suggest(name: str, known: Iterable[str]) -> str:
    """A question to append to a message, if a known name is near, has the same letters, or is this one's long form."""
    names = sorted(set(known) - {name})
    alike = (other for other in names if sorted(other) == sorted(name) or other.startswith(f"{name}_"))
    meant = nearest(name, names) or next(alike, None)
    return f" Did you mean {meant!r}?" if meant else ""


def misspelt(name: str, known: Iterable[str]) -> str | None:
    """A known name so like this one that a slip is all but certain. Names that differ in digits only are meant so."""

    def letters(text: str) -> str:
        return "".join(letter for letter in text if not letter.isdigit())

    def likeness(other: str) -> float:
        if abs(len(name) - len(other)) > 2 or letters(name) == letters(other):
            return 0
        return SequenceMatcher(None, name.lower(), other.lower()).ratio()

    best = max(known, key=likeness, default=None)
    return best if best and likeness(best) >= 0.87 else None
