defaults:
  - task: texels
  - run
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  help:
    header: |
      Learn the repeated element of unlabelled pictures, then outline and measure every instance.

        texture=kiwi K=4              a built-in example: learn on one view, score the others
        images=photo.jpg              a file, folder or glob
        images=DIR labels=DIR         learn from your own outlines of some of them
        -m texture=kiwi K=2,3,4,5,6   a sweep
        task=classify images=DIR      learn texture classes from DIR/<class>/<picture>
