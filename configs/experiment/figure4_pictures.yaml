# @package _global_
# evaluate.py experiment=figure4_pictures dataset=DIR: the right panel of Figure 4 of ICPR 2006.
defaults:
  - override /task: classify

rule: paper
reject: false  # the paper gives every picture a class
primitives: 100

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      train_per_class: 3,6,12,24,46
