"""What every engine shares: time, columns, intervals, notes, results, feeds, files and errors."""
