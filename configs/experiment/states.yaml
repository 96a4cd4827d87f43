# @package _global_
# train.py experiment=states: the paper's method alone, with F and the final MDL plotted against K.
refine: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      K: 2,3,4,5,6
      seed: 0,1,2
