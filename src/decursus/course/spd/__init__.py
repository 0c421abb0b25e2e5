"""The course model for visits that are SPD matrices, such as tensors or connectivities."""
