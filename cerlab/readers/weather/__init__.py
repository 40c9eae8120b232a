"""GRIB and NetCDF files to one lazy dataset."""
