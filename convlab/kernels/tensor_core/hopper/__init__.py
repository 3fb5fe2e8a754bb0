"""The implicit GEMM of an H100 or H200: TMA feeds wgmma. Start with hopper_gemm.cu.

One source does a convolution and both its gradients in float16 and bfloat16, and all but the
filters' gradient in TF32. The simulator has neither TMA nor wgmma, so it runs `../mma_gemm.cu`.
"""
