# What both commands share. The settings and their defaults are dataclasses: see texeltorch/cli/schema.py.
hydra:
  output_subdir: null
  run:
    dir: ${out}
  sweep:
    dir: ${out}
    subdir: ${folder_name:${hydra.job.override_dirname}}
  help:
    template: |
      ${hydra.help.header}
      Groups, chosen as group=option:
      $APP_CONFIG_GROUPS
      Settings and their defaults, changed as name=value (-m sweeps over name=a,b,c):
      $CONFIG
      docs/configuration.md explains each one; --hydra-help lists Hydra's own flags.
