"""What linear models share: scores, decisions and probabilities from coefficients."""
