"""What models and tests share: checked inputs, blocks of voxels, means and trends."""
