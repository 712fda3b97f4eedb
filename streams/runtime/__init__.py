"""Event loop scheduling, the watchdog, child processes, the data directory, secrets and TLS."""
