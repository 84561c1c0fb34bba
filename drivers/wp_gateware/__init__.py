"""The FPGA's end of the cable, in Amaranth. docs/fpga.md describes it."""
