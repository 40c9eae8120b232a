"""Small road networks and tracks over them, laid out in meters east and north of one place."""

import math

import numpy as np
import polars as pl
import shapely

HOME = (11.0, 50.0)
METERS_PER_DEGREE = 111_195


def degrees(points, home=HOME):
    """Longitudes and latitudes."""
    scale = METERS_PER_DEGREE * np.array([math.cos(math.radians(home[1])), 1])
    lon, lat = (np.asarray(points, float) / scale + home).T
    return np.column_stack([(lon + 180) % 360 - 180, lat])


def road(*points, home=HOME, **tags):
    """In the names of `tags`, two underscores stand for a colon."""
    line = shapely.to_wkb(shapely.LineString(degrees(points, home)))
    return {name.replace("__", ":"): value for name, value in tags.items()} | {"geometry": line}


def network(*roads):
    return pl.DataFrame(roads, infer_schema_length=None)


def track(*points, kmh=50.0, every=1, home=HOME):
    """Fixes at a steady speed along straight lines between the `points`, with their meters `east` and `north`."""
    points = np.array(points, float)
    at_point = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    time = np.arange(0, int(at_point[-1] / kmh * 3.6) + 1, every)
    east, north = (np.interp(time * kmh / 3.6, at_point, axis) for axis in points.T)
    lon, lat = degrees(np.column_stack([east, north]), home).T
    columns = {"time": time, "lat": lat, "lon": lon, "speed_kmh": float(kmh), "east": east, "north": north}
    return pl.DataFrame({"vehicle": "car"} | columns)


def town(blocks=6, size=200):
    """A grid of streets with limits of 30 and 50, of which some are one-way and one is untagged."""
    marks = [size * number for number in range(blocks + 1)]
    rows = [road(*((x, y) for x in marks), maxspeed="50" if y % (2 * size) else "30") for y in marks]
    columns = [road(*((x, y) for y in marks), maxspeed="30", oneway="yes" if x % (2 * size) else "no") for x in marks]
    return network(*rows, *columns, road((0, 0), (-size, -size)))
