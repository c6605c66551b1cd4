"""Which rows go where: draws, folds and splits."""
