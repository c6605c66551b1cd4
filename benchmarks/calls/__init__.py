"""The calls whose speed users feel, through every container and source, beside their peers."""
