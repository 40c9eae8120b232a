% Fluents, and their starts, at earlier times.

initiatedAt(open(V)=true, T) :- happensAt(unlock(V), T).
terminatedAt(open(V)=true, T) :- happensAt(lock(V), T).
initiatedAt(was_open(V)=true, T) :-
    happensAt(brake(V), T),
    T0 is T - 4,
    holdsAt(open(V)=true, T0).
terminatedAt(was_open(V)=true, T) :- happensAt(clear(V), T).
initiatedAt(just_opened(V)=true, T) :-
    happensAt(brake(V), T),
    happensAt(start(open(V)=true), T0),
    T0 =< T,
    T - T0 < 5.
terminatedAt(just_opened(V)=true, T) :- happensAt(clear(V), T).
initiatedAt(braked_open(V)=true, T) :-
    happensAt(speed(V, _), T),
    happensAt(brake(V), T0),
    T0 < T,
    T - T0 < 4,
    holdsAt(open(V)=true, T0).
terminatedAt(braked_open(V)=true, T) :- happensAt(clear(V), T).
initiatedAt(stayed_shut(V)=true, T) :-
    happensAt(brake(V), T),
    Since is T - 3,
    \+ (between(Since, T, T0), holdsAt(open(V)=true, T0)).
terminatedAt(stayed_shut(V)=true, T) :- happensAt(clear(V), T).
grounding(open(V)=true) :- vehicle(V).
grounding(was_open(V)=true) :- vehicle(V).
grounding(just_opened(V)=true) :- vehicle(V).
grounding(braked_open(V)=true) :- vehicle(V).
grounding(stayed_shut(V)=true) :- vehicle(V).
vehicle(v1).
vehicle(v2).
