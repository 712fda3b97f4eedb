"""Schedules, ranks and queues the published lists."""
