"""Rule text to terms and clauses, the parameters, and advice on mistakes."""
