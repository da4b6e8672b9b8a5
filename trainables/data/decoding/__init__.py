"""From a file's bytes to pixel values. It imports nothing else of `data`.

`read` is the way in. A new format needs a pattern in `signatures`, and a reader only if Pillow would alter its values.
"""
