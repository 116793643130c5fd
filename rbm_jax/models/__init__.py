"""The RBM and the MLP behind the model protocol, and their recipes."""
