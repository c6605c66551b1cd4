"""Cross-fitting: scoring each training row with rounds that never saw it."""
