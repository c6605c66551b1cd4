"""Other libraries' trees, to and from the packed forest."""
