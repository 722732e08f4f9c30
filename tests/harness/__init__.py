"""What the end-to-end tests share: building programs, running dbmbpf, and steering live processes."""
