"""A transistor-level circuit as the device: each presentation is one operating point in ngspice."""

from wp_hw.backends.spice.chip import EXAMPLE_FOLDER, SpiceChip, open_example, open_rig

__all__ = ["EXAMPLE_FOLDER", "SpiceChip", "open_example", "open_rig"]
