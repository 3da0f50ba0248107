"""What runs a Plan: `cuda`, `cpu`, or the float64 `reference`. `select` chooses among them."""
