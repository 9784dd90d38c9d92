"""The loops of the compact learner."""
