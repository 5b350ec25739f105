"""What turns any meta-model's ratings into results: calibration, class estimates and reasons."""
