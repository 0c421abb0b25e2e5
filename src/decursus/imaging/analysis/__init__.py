"""From warps or tensors to maps: a model at every voxel, and tests between groups."""
