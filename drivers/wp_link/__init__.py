"""The host's end of the cable: framing, protocol and transports."""
