"""Adapters that wrap another adapter."""
