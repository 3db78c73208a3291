"""Numbered commands on driver streams: events, waits, host tasks and clocks."""
