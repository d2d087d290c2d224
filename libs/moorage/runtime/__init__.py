"""The I/O around every service's core."""
