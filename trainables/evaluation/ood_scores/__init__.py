"""OOD scores that are fitted on the training images, one file for each kind. Higher means more familiar.

The scores that need no fitting, such as `msp` and `logpx`, come with a prediction: see `Method.predict`.
"""
