"""The conformance suite: what every usmrt device must do, through the public API alone."""
