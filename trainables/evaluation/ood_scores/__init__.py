"""OOD scores that are fitted on the training images. Higher means more familiar.

A new one, such as `knn`, is the class `Knn` in the file `knn.py` here, and its name in `settings.FITTED_SCORES`.
The scores that need no fitting, such as `msp` and `logpx`, come with a prediction: see `Method.predict`.
"""
