"""From a pipeline's tokens to an Encoding: truncation, post-processing and padding."""
