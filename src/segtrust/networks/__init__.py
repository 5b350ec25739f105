"""Running a user's network on their images. No runtime is imported until a network is run."""

from segtrust.networks.network import Network as Network
from segtrust.networks.network import as_outputs as as_outputs
