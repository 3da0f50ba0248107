"""The calls that take arrays and give arrays, on the host or on a device."""
