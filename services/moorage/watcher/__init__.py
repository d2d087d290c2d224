"""Lists and watches Kubernetes, and keeps `state` equal to what it sees."""
