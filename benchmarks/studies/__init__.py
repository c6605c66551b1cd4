"""Benchmarks that each answer one question, with a table of their own."""
