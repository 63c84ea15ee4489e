"""Works out whether `import tensorflow` would succeed in an environment, without running anything.

`simulation.py` follows the imports. The other files tell it what each module would do.
"""
