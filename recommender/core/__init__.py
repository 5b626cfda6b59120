"""The engine. NumPy in, NumPy out: no Django, and time and seed are arguments."""
