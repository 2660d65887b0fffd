"""One module a format. Renderers know findings, and nothing about CUDA."""
