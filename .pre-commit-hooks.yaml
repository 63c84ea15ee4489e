- id: abicheck
  name: abicheck
  description: Check that the TensorFlow extensions of each dependency file work with its TensorFlow
  language: python
  entry: abicheck env .
  # A change to one file can break another that includes it, so the whole repository is checked.
  pass_filenames: false
  files: (?i)(requirements|constraints).*\.(txt|in|pip)$|\.lock$|(^|/)(pylock[^/]*\.toml|pyproject\.toml|uv\.toml|Pipfile|setup\.(py|cfg)|[^/]*(environment|conda-lock)[^/]*\.ya?ml)$
