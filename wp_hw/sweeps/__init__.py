"""Yield of the analog chip over a grid of its settings. `wp_hw.sweep` is the way in."""
