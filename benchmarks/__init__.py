"""What `make bench` runs. See docs/performance.md."""
