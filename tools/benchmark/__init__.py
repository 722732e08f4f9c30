"""Speed, exactness and harmlessness of dbmbpf on real programs. programs.py lists them."""
