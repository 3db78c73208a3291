"""The adapters that ship with usmrt."""
