"""Steering a tree by hand: the edits, and sending the rows down what they leave."""
