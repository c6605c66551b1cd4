"""Splitting data honestly, and repeating a whole strategy over the splits."""
