"""Who may see which rows: splits, references and the metered target."""
