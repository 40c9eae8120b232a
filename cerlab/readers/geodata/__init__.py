"""Geographic files: GeoJSON, GeoPackage, shapefiles, KML and OpenStreetMap, which pyogrio's GDAL reads."""

from cerlab.readers.geodata.features import LAYER, Shape, read_geodata
from cerlab.readers.geodata.staging import is_geodata

__all__ = ["LAYER", "Shape", "is_geodata", "read_geodata"]
