name: texeltorch
display_name: texeltorch
contributions:
  commands:
    - id: texeltorch.panel
      title: Outline and fix texels
      python_name: texeltorch.napari.panel:Panel
  widgets:
    - command: texeltorch.panel
      display_name: Outline and fix texels
