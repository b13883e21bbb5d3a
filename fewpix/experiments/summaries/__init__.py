"""What several kinds of experiment share in turning records into rows, sentences and figures."""
