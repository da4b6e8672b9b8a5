"""Brings the records that an earlier release stored up to date, as they are opened.

Each function changes a record's JSON in place. Nothing is written back until a driver next writes that record.
"""
