"""Copies between layouts. They serve the methods, and are not methods themselves.

permute    lesson 17: NHWC to NCHW and back through a shared tile, for `Layer`
relayout   the same idea in C++, which also changes the type
interleave the phases of a transposed convolution, into its result
"""
