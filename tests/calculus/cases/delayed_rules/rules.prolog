% Rules that are dated later than their event, and the absence of another meanwhile.

initiatedAt(open(V)=true, T) :- happensAt(unlock(V), T).
terminatedAt(open(V)=true, T) :- happensAt(lock(V), T).
initiatedAt(later(V)=true, T) :-
    happensAt(lock(V), T0),
    threshold(span, W),
    T is T0 + W.
terminatedAt(later(V)=true, T) :- happensAt(clear(V), T).
initiatedAt(unanswered(V)=true, T) :-
    happensAt(unlock(V), T0),
    T is T0 + 6,
    \+ (happensAt(lock(V), T1), T1 > T0, T1 =< T).
terminatedAt(unanswered(V)=true, T) :- happensAt(clear(V), T).
initiatedAt(still_open(V)=true, T) :-
    happensAt(brake(V), T0),
    T is T0 + 3,
    holdsAt(open(V)=true, T).
terminatedAt(still_open(V)=true, T) :- happensAt(clear(V), T).
grounding(open(V)=true) :- vehicle(V).
grounding(later(V)=true) :- vehicle(V).
grounding(unanswered(V)=true) :- vehicle(V).
grounding(still_open(V)=true) :- vehicle(V).
vehicle(v1).
vehicle(v2).
threshold(span, 8).
