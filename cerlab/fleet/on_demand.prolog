% What fleet.recognize adds to your rules where they need it, unless they define it themselves.

% For short rules. A vehicle is observed from each fix until a silence. An event that happens at every fix
% while a state lasts stands for that state, so that "stopped for 5m" means what it says.

observedFrom(position).
observedUntil(signalLost).
observedState(moving).
observedState(stopped).
observedState(closeToGas).
observedState(iceOnRoad).
observedState(atZone).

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
