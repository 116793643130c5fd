"""What a run keeps on disk: its folder, checkpoints, results and model."""
