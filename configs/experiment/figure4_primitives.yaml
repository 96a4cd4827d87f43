# @package _global_
# evaluate.py experiment=figure4_primitives dataset=DIR: the left panel of Figure 4 of ICPR 2006.
defaults:
  - override /task: classify

rule: paper
reject: false  # the paper gives every picture a class

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      primitives: 10,25,50,100,200
