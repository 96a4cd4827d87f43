# @package _global_
K: 2
