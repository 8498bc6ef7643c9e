"""From a run's figures to what people read. Nothing here imports torch."""
