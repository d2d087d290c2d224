"""The workloads that are not admitted: what each asks for, its equivalence class, and its place in the queue order."""
