% Fleet monitoring: speeding, dangerous driving and chances to refuel.
% Copy this file, edit it, and pass it as fleet.recognize(..., rules=).
%
% Events derived from the fixes of a vehicle V:
%   moving(V, Speed)        a fix at Speed km/h, which is restSpeed or more
%   stopped(V)              a fix below restSpeed
%   abruptAcceleration(V)   the fix where a maneuver harder than hardAcceleration begins
%   abruptDeceleration(V)   the same for hardBraking
%   abruptCornering(V)      the same for hardCornering
%   fuelLevel(V, Liters)    a fix, with the last level that the gauge showed, less any slosh
%   closeToGas(V)           a fix within stationRadius of a station
%   position(V, Lat, Lon)   a fix whose position is believed
%   iceOnRoad(V)            a fix in frozen precipitation
%   signalLost(V)           just after the last fix before a silence
%   postedLimit(V, Limit, SetBy)   a fix at which a zone, a road or a column speedLimit sets a limit
%   speed(V, Kmh), fuel(V, Liters), limit(V, Kmh), and name(V, Value) for any column of the fixes
% With zones=:
%   atZone(V, Zone)         a fix inside
%   enterZone(V, Zone)      the first fix inside, after one outside
%   leaveZone(V, Zone)      the first fix outside, after one inside
% Rules may also read the fluents inZone(V, Zone)=true and near(V, W)=true.


% Speeding lasts from the first fix over the limit to the first that is not.

initiatedAt(highSpeed(V)=true, T) :-
    happensAt(moving(V, Speed), T),
    limitAt(V, Limit, T),
    threshold(speedTolerance, Tolerance),
    Speed > Limit + Tolerance.
terminatedAt(highSpeed(V)=true, T) :-
    happensAt(moving(V, Speed), T),
    limitAt(V, Limit, T),
    threshold(speedTolerance, Tolerance),
    Speed =< Limit + Tolerance.
terminatedAt(highSpeed(V)=true, T) :-
    happensAt(stopped(V), T).
terminatedAt(highSpeed(V)=true, T) :-
    happensAt(signalLost(V), T).


% A hard maneuver or ice makes speeding dangerous, until the speeding ends.

initiatedAt(dangerousDriving(V)=true, T) :-
    happensAt(abruptAcceleration(V), T),
    holdsAt(highSpeed(V)=true, T).
initiatedAt(dangerousDriving(V)=true, T) :-
    happensAt(abruptDeceleration(V), T),
    holdsAt(highSpeed(V)=true, T).
initiatedAt(dangerousDriving(V)=true, T) :-
    happensAt(abruptCornering(V), T),
    holdsAt(highSpeed(V)=true, T).
initiatedAt(dangerousDriving(V)=true, T) :-
    happensAt(iceOnRoad(V), T),
    holdsAt(highSpeed(V)=true, T).
terminatedAt(dangerousDriving(V)=true, T) :-
    happensAt(end(highSpeed(V)=true), T).
terminatedAt(dangerousDriving(V)=true, T) :-
    happensAt(stopped(V), T).
terminatedAt(dangerousDriving(V)=true, T) :-
    happensAt(signalLost(V), T).


% A vehicle that speeds past a station while low on fuel should refuel, until it has.

initiatedAt(reFuelOpportunity(V)=true, T) :-
    happensAt(closeToGas(V), T),
    holdsAt(highSpeed(V)=true, T),
    happensAt(fuelLevel(V, Level), T),
    lowFuel(V, Low),
    Level < Low.
terminatedAt(reFuelOpportunity(V)=true, T) :-
    happensAt(fuelLevel(V, Level), T),
    lowFuel(V, Low),
    Level >= Low.
terminatedAt(reFuelOpportunity(V)=true, T) :-
    happensAt(signalLost(V), T).


% The limit at a fix is the lowest of those that are known. The parameter applies only where none is.

limitAt(V, Limit, T) :-
    (   happensAt(postedLimit(V, Posted, _), T)
    ->  (ownSpeedLimit(V, Own), Own < Posted -> Limit = Own ; Limit = Posted)
    ;   speedLimit(V, Limit)
    ).


% A vehicle's own value, from the table given as vehicles=, wins over the parameter.

:- dynamic ownSpeedLimit/2.
:- dynamic ownTankSize/2.
:- dynamic ownLowFuelShare/2.

speedLimit(V, Limit) :- (ownSpeedLimit(V, Own) -> Limit = Own ; threshold(speedLimit, Limit)).
tankSize(V, Tank) :- (ownTankSize(V, Own) -> Tank = Own ; threshold(tankSize, Tank)).
lowFuelShare(V, Share) :- (ownLowFuelShare(V, Own) -> Share = Own ; threshold(lowFuelShare, Share)).
lowFuel(V, Low) :- tankSize(V, Tank), lowFuelShare(V, Share), Low is Tank * Share.


% Parameters. Each gets a slider, and params= overrides it.

threshold(speedLimit, 90).
thresholdRange(speedLimit, 20, 160).
thresholdStep(speedLimit, 1).
thresholdUnit(speedLimit, 'km/h').
thresholdLabel(speedLimit, 'Speed limit').

threshold(speedTolerance, 0).
thresholdRange(speedTolerance, 0, 30).
thresholdStep(speedTolerance, 1).
thresholdUnit(speedTolerance, 'km/h').
thresholdLabel(speedTolerance, 'Tolerance').

threshold(tankSize, 60).
thresholdRange(tankSize, 20, 400).
thresholdStep(tankSize, 5).
thresholdUnit(tankSize, 'L').
thresholdLabel(tankSize, 'Tank size').

threshold(lowFuelShare, 0.5).
thresholdRange(lowFuelShare, 0.05, 1).
thresholdStep(lowFuelShare, 0.05).
thresholdUnit(lowFuelShare, 'of tank').
thresholdLabel(lowFuelShare, 'Low fuel').

% No rule reads the remaining six: they decide which events the fixes give.

threshold(stationRadius, 300).
thresholdRange(stationRadius, 50, 2000).
thresholdStep(stationRadius, 50).
thresholdUnit(stationRadius, 'm').
thresholdLabel(stationRadius, 'Station radius').

threshold(restSpeed, 4.0).
thresholdRange(restSpeed, 0.1, 20).
thresholdStep(restSpeed, 0.1).
thresholdUnit(restSpeed, 'km/h').
thresholdLabel(restSpeed, 'Rest below').

% At 0, a silence is a gap that the tracker's own rhythm does not explain.
threshold(maxSilence, 0).
thresholdRange(maxSilence, 0, 3600).
thresholdStep(maxSilence, 30).
thresholdUnit(maxSilence, 's').
thresholdLabel(maxSilence, 'Silence, 0 = auto').

threshold(hardAcceleration, 3.0).
thresholdRange(hardAcceleration, 0.5, 8).
thresholdStep(hardAcceleration, 0.1).
thresholdUnit(hardAcceleration, 'm/s²').
thresholdLabel(hardAcceleration, 'Hard acceleration').

threshold(hardBraking, 3.0).
thresholdRange(hardBraking, 0.5, 8).
thresholdStep(hardBraking, 0.1).
thresholdUnit(hardBraking, 'm/s²').
thresholdLabel(hardBraking, 'Hard braking').

threshold(hardCornering, 3.0).
thresholdRange(hardCornering, 0.5, 8).
thresholdStep(hardCornering, 0.1).
thresholdUnit(hardCornering, 'm/s²').
thresholdLabel(hardCornering, 'Hard cornering').
