"""The weather at each fix. Importing it brings in xarray, which is slow, so that is left until there is weather.

`roles` finds the variables that matter, `meaning` reads their units, and `source` gives their fields in time, with the
help of `sums`. `lookup` reads those at the point of the `grid` that is nearest to each fix.
"""

from cerlab.fleet.weather.lookup import add_weather, weather_at

__all__ = ["add_weather", "weather_at"]
