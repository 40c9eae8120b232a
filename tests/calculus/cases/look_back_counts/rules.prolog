% Counts and totals over a range of earlier times.

initiatedAt(thrice(V)=true, T) :-
    happensAt(brake(V), T),
    aggregate_all(count, (happensAt(brake(V), T0), T0 =< T, T - T0 < 12), N),
    N >= 3.
terminatedAt(thrice(V)=true, T) :- happensAt(clear(V), T).
initiatedAt(listed(V)=true, T) :-
    happensAt(brake(V), T),
    findall(T0, (happensAt(brake(V), T0), T0 < T, T0 >= T - 6), L),
    length(L, 2).
terminatedAt(listed(V)=true, T) :- happensAt(clear(V), T).
initiatedAt(heavy(V)=true, T) :-
    happensAt(speed(V, _), T),
    threshold(span, W),
    aggregate_all(sum(S), (happensAt(speed(V, S), T0), T0 =< T, T0 > T - W), Sum),
    Sum > 150.
terminatedAt(heavy(V)=true, T) :- happensAt(clear(V), T).
initiatedAt(peaked(V)=true, T) :-
    happensAt(brake(V), T),
    aggregate_all(max(S), (happensAt(speed(V, S), T0), T0 < T, T - T0 =< 5), Top),
    Top > 60.
terminatedAt(peaked(V)=true, T) :- happensAt(clear(V), T).
initiatedAt(rising(V)=true, T) :-
    happensAt(speed(V, S), T),
    aggregate_all(max(T0), (happensAt(speed(V, _), T0), T0 < T, T - T0 < 9), Last),
    happensAt(speed(V, Before), Last),
    S > Before.
terminatedAt(rising(V)=true, T) :- happensAt(clear(V), T).
grounding(thrice(V)=true) :- vehicle(V).
grounding(listed(V)=true) :- vehicle(V).
grounding(heavy(V)=true) :- vehicle(V).
grounding(peaked(V)=true) :- vehicle(V).
grounding(rising(V)=true) :- vehicle(V).
vehicle(v1).
vehicle(v2).
threshold(span, 8).
