"""A trained model outside its sweep: its manifest, loading, predicting and serving.

It may import every other folder of `trainables`.
"""
