"""The benchmark's driver: starts the sides, checks them against each other, times them in turn, and reports."""
