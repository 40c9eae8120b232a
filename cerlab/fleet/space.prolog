% The fluents about space. fleet.recognize adds them to your rules, unless those define them.

% With zones=. A visit lasts from the first fix inside to the first outside, and holdsAt agrees with both.

holdsAtOnce(inZone(_, _)=true).
initiatedAt(inZone(Vehicle, Zone)=true, T) :-
    happensAt(atZone(Vehicle, Zone), T).
terminatedAt(inZone(Vehicle, Zone)=true, T) :-
    happensAt(leaveZone(Vehicle, Zone), T).
terminatedAt(inZone(Vehicle, _)=true, T) :-
    happensAt(signalLost(Vehicle), T).

% If your rules read it. It holds for both orders of a pair, during each of their fleet.encounters.

initiatedAt(near(Vehicle, Other)=true, T) :-
    happensAt(nearBegins(Vehicle, Other), T).
terminatedAt(near(Vehicle, Other)=true, T) :-
    happensAt(nearEnds(Vehicle, Other), T).

threshold(nearDistance, 100).
thresholdRange(nearDistance, 10, 2000).
thresholdStep(nearDistance, 10).
thresholdUnit(nearDistance, 'm').
thresholdLabel(nearDistance, 'Near within').
