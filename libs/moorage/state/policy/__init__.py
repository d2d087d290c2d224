"""The queues' policies: calling them safely, and keeping what they read up to date."""
