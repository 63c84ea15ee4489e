- id: abicheck
  name: abicheck
  description: Check that the pinned TensorFlow extensions work with the pinned TensorFlow
  language: python
  entry: abicheck env
  files: (^|/)(uv\.lock|poetry\.lock|pylock(\.[^./]+)?\.toml|requirements[^/]*\.txt)$
  require_serial: true
