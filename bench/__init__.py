"""Benchmarks: speed, peers and the papers' tables."""
