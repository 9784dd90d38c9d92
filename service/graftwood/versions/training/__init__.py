"""Training a version: checks beforehand, learning and measuring, and the draft that is stored."""
