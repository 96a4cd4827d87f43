# @package _global_
K: 4
