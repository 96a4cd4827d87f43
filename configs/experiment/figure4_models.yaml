# @package _global_
# evaluate.py experiment=figure4_models dataset=DIR: the middle panel of Figure 4 of ICPR 2006.
defaults:
  - override /task: classify

rule: paper
reject: false  # the paper gives every picture a class
primitives: 200

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      models_per_class: 3,6,12,24,46
