"""The common result of an ontology's event classes: their episodes, when each could be judged, and why."""
