"""The FPGA's end of the cable, in Amaranth."""
