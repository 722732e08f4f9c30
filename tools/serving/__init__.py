"""Checks dbmbpf on real servers."""
