"""The ports, as AWS services and Quickwit provide them."""
