"""Kubernetes manifests for runs and sweeps."""
