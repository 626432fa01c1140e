"""The command line: a race beside scikit-learn, the timing study, warm-up and information."""
