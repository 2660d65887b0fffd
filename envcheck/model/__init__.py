"""Plain data: facts, findings, options and the report that holds them."""
