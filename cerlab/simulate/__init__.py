"""Seeded simulators, each with its ground truth. Import them by module: `from cerlab.simulate import fleet`."""
