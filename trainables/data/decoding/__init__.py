"""From a file's bytes to pixel values. It imports nothing else of `data`."""
