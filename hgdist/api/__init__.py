"""The public functions. Each command is a thin call of the one with its name."""
