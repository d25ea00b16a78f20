"""The ports, as files in one folder provide them."""
