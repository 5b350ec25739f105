"""The default meta-model."""
