"""Boots Debian's kernels under virtme-ng."""
