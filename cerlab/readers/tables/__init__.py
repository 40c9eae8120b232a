"""Tables of any format to frames."""
