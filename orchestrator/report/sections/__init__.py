"""What the report says, one section a file. A section yields blocks, or nothing when it has nothing to say.

One that takes a `ModelComparison` needs only predictions, and is listed in `predictions.py`.
One that takes `Results` needs a sweep's records, and is listed in `page.py`.
"""
