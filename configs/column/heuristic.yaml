# @package _global_
costs: heuristic
