"""Hybrid retrieval: S3 Vectors and Quickwit, fused by reciprocal rank."""
