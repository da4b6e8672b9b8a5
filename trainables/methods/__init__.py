"""Ways to train a network and to ask it how sure it is.

A new method is one file here, a class in `settings.methods` and a line in `registry`.
It may import `settings`, `data` and `networks`.
"""
