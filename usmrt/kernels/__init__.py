"""From source or a binary to a checked launch."""
