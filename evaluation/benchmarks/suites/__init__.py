"""The measurements, one module for each subject."""
