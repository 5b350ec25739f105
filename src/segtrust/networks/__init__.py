"""Running a user's network on their images. No runtime is imported until a network is run."""
