"""The four runs, from a data set and settings to results and a model. Knows nothing of flags."""
