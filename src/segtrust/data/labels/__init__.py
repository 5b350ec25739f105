"""What the labels' values mean: class tables, schemes and masks."""
