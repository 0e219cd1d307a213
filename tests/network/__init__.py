"""The virtual network, against servers that the tests start."""
