"""Evaluation results and manifests."""
