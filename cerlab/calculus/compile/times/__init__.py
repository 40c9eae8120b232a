"""Planning for rules that look back or wait: `timeline` before their goals are ordered, and `narrowing` after."""
