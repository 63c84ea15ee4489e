"""What put a TensorFlow where it is."""

from enum import Enum


class Installer(Enum):
    PIP = "pip"  # or anything else that installs wheels
    CONDA = "conda"
    SOURCE = "source"  # a folder that no distribution owns
