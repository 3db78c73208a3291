"""Commands recorded once and replayed."""
