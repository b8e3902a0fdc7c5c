"""Files as the pipeline's inputs."""
