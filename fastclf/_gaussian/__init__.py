"""What naive Bayes and discriminant analysis share: class statistics and Gaussian scores."""
