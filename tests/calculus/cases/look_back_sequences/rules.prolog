% Earlier events in a chain, and with none of another kind between.

initiatedAt(followed(V)=true, T) :-
    happensAt(brake(V), T),
    happensAt(unlock(V), T0),
    T0 < T,
    T - T0 =< 8,
    \+ (happensAt(lock(V), T1), T0 < T1, T1 < T).
terminatedAt(followed(V)=true, T) :- happensAt(clear(V), T).
initiatedAt(chained(V)=true, T) :-
    happensAt(lock(V), T),
    happensAt(unlock(V), T0),
    happensAt(brake(V), T1),
    T0 < T1,
    T1 < T,
    T - T0 < 10.
terminatedAt(chained(V)=true, T) :- happensAt(clear(V), T).
initiatedAt(first(V)=true, T) :-
    happensAt(brake(V), T),
    \+ (happensAt(brake(V), T0), T0 < T, T - T0 < 7).
terminatedAt(first(V)=true, T) :- happensAt(clear(V), T).
grounding(followed(V)=true) :- vehicle(V).
grounding(chained(V)=true) :- vehicle(V).
grounding(first(V)=true) :- vehicle(V).
vehicle(v1).
vehicle(v2).
