"""The parts of Kubernetes objects that the operator reads. The rest is dropped on arrival."""
