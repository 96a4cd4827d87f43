defaults:
  - task: texels
  - run
  - _self_
  - experiment: null
  - column: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  help:
    header: |
      Outline and measure texels with a learned model, or score the method against true labels.

        model=RUN/model.pt images=DIR   outline; score where NAME.labels.png lies beside NAME.*
        labels=DIR images=DIR           measure label images that you have corrected
        dataset=DIR                     the paper's protocol on DIR/<texture>/<picture>
        task=classify model=RUN/model.pt images=DIR
