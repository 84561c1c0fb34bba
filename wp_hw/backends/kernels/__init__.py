"""The compiled arithmetic of the simulator and the analog chip."""
