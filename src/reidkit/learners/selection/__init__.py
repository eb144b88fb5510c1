"""Cross-validation, hyperparameter search and calibration."""
