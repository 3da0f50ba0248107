"""Holds a device to the float64 reference, on a user's input or on seeded noise."""
