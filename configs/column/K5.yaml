# @package _global_
K: 5
