"""Blocks of problems that differ only in their targets, such as labels, under one ridge.

Each problem is a lane of every pass over X, which costs little more for eight vectors than for one.
A lane that ends unproven is the caller's to finish by itself.
"""
