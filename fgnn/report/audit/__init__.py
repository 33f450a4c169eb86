"""The audit's page and verdict: is a model's robustness real?"""
