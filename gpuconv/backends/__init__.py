"""The backends that run a Plan: `cuda`, `cpu` and the float64 `reference`. `choice` decides which one does the work."""
