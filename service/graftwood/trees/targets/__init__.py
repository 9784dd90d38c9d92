"""What a tree predicts: one interface, and a module or folder for each kind of target."""
