# @package _global_
# evaluate.py experiment=curet dataset=DIR: the experiment of ICPR 2006, section 4. DIR/sample01 to DIR/sample61
# hold the 92 standard 200x200 crops of each CUReT sample; the paper uses these 20, split 46/46 five times.
defaults:
  - override /task: classify

rule: paper
reject: false  # the paper gives every picture a class
primitives: 200
splits: 5
pictures_per_class: 92
classes: [sample01, sample04, sample06, sample10, sample12, sample14, sample16, sample18, sample20, sample22,
  sample25, sample27, sample30, sample33, sample35, sample41, sample45, sample48, sample50, sample59]
