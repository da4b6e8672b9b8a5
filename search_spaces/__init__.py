"""What to try: sweep files, their ranges and the presets. Imports no torch."""
