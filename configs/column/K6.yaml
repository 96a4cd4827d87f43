# @package _global_
K: 6
