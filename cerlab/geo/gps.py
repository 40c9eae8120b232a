"""What is assumed of any GPS receiver's speed, both where it is measured and where it is judged against a road."""

KMH = 3.6  # in a meter per second
READING_ERROR_KMH = 3.0  # A sound receiver's speed has up to 1 km/h of noise, and is hardly ever off by this much.
AVERAGING_S = 8  # Noisy readings are averaged over at most this long on either side.
