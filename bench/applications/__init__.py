"""The programs that bench/apps times, a module for each, and their inputs."""
