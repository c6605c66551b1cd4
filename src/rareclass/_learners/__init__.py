"""Learners train one round on encoded rows, and hand it back as a packed forest."""
