"""Typed memory: arrays, struct values, host access and copies."""
