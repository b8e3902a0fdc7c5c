"""Model bundles, the runtimes that serve them, and the learned stages."""
