# @package _global_
# evaluate.py experiment=table1 dataset=DIR: Table 1 and Figure 6 of ICCV 2007, by the paper's method alone.
refine: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      column: K2,K3,K4,K5,K6,heuristic
