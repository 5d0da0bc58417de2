"""How well cache misses are found and removed: python -m bench.waste"""
