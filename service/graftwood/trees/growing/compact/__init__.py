"""The compact learner: binary tests, chosen for the tree as a whole within a budget of leaves."""
