"""What may be wrong with a table. A check refuses it, or adds a line to what is reported."""
