"""From scans to unbiased templates, and to warps in the frame of the group."""
