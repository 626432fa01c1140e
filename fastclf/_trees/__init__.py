"""What trees, forests and boosting share: the stored model, and the walker that applies it."""
