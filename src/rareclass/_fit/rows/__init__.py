"""A fit's rows: their classes, weights and folds, and samples of them."""
